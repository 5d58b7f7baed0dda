import { failuresOf } from '../../../lib/errors/error.ts';
import { mapAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { YamlText } from '../../repository/yaml-node.ts';
import type { FindingId } from '../catalog.ts';
import { type Details, type Finding, finding } from '../finding.ts';
import { nameOf, namespaceOf } from './cluster.ts';

/** Where a finding about an object is. */
export function locationOf(object: ValueMap): string {
  return [textAt(object, 'kind'), namespaceOf(object), nameOf(object)].filter(Boolean).join('/');
}

/** The first few of `names`, for a message. */
export function firstFew(names: Iterable<string>): string {
  const all = [...new Set(names)];
  return all.length > 4 ? `${all.slice(0, 3).join(', ')} and ${all.length - 3} more` : all.join(', ');
}

/** Gathers what was found, and what could not be looked at. */
export class Notebook {
  readonly #findings = new Map<string, Finding>();

  /** `cluster` is the location of what belongs to no object. */
  constructor(readonly cluster: string) {}

  get findings(): Finding[] {
    return [...this.#findings.values()];
  }

  /** Several applications may lead to the same finding, which is kept once. */
  add(found: Finding): void {
    this.#findings.set(JSON.stringify([found.id, found.file, found.line, found.message]), found);
  }

  /** A finding about an object, whose annotations can silence it, or about one that does not exist. */
  note(id: FindingId, about: ValueMap | string, details: Details): void {
    if (typeof about === 'string') {
      this.add(finding(id, about, undefined, details));
      return;
    }
    const annotations = new YamlText('', JSON.stringify(mapAt(about, 'metadata', 'annotations'))).documents;
    this.add({ ...finding(id, locationOf(about), undefined, details), origin: { annotations } });
  }

  notChecked(what: string, reason: string, next: string, about: ValueMap | string = this.cluster): void {
    this.note('not-checked', about, { message: `did not check ${what}: ${reason}`, fix: { text: next } });
  }

  /** What `look` returns. If it is refused, `what` is noted as not checked. An outage, or `fatal`, ends the run. */
  async attempt<Result>(what: string, look: () => Promise<Result>, fatal?: 'absent'): Promise<Result | undefined> {
    try {
      return await look();
    } catch (error) {
      for (const { code, message, next } of failuresOf(error)) {
        if (code === 'unavailable' || code === fatal) throw error;
        this.notChecked(what, message, code === 'denied' ? 'Run this as someone who has that right.' : next);
      }
      return undefined;
    }
  }
}
