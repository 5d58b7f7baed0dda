import type { Read, Subject } from './format.ts';
import { ABSENT, FAILED } from './marks.ts';

/** A name that people recognise, and that differs for every subject. */
export function nameOf(subject: Subject): string {
  if (subject.type === 'generated') return `generated ${subject.field}`;
  if (subject.type === 'lookup') {
    const { apiVersion, kind, namespace, name, cluster } = subject;
    return `lookup ${apiVersion}/${kind}/${namespace || '*'}/${name || '*'} in ${cluster}`;
  }
  const { store, syntax, path, version, parameters, key } = subject;
  const pairs = Object.entries({ ...parameters, version, syntax: syntax === 'vals' ? undefined : syntax });
  const query = pairs.flatMap(([name, value]) => (value === undefined ? [] : `${name}=${quote(value)}`)).sort();
  const fragment = key.map((step) => `/${quote(step).replaceAll('/', '%2F')}`).join('');
  return `ref+${store}://${quote(path)}${query.length > 0 ? '?' : ''}${query.join('&')}${fragment && '#'}${fragment}`;
}

function quote(text: string): string {
  return text.replace(/[%?#&\s\p{Cc}]/gu, encodeURIComponent);
}

/**
 * Whether the application does without the read at the revisions that Argo CD compares it with. With several
 * sources it is not known which revision is whose, so that must hold for all.
 */
export function isDormant({ omitted }: Read, revisions: readonly string[]): boolean {
  return revisions.length > 0 && revisions.every((revision) => omitted?.revisions.includes(revision));
}

/** A pinned version matters only until it exists. */
export function canChange({ nature, mark }: Read): boolean {
  return nature === undefined || (nature === 'pinned' && (mark === ABSENT || mark === FAILED));
}
