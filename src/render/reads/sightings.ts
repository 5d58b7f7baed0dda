import { typeOfStore } from '../../stores/registry.ts';
import type { RenderContext } from '../context.ts';
import type { Ledger } from '../stable/ledger/format.ts';
import type { ReadLog } from '../store-reads.ts';
import type { SecretSubject, Subject } from './format.ts';
import { FAILED, type Marks, UNMARKED } from './marks.ts';
import type { Sighting } from './merge.ts';
import { nameOf } from './subject.ts';

/** What a render has read, by name, without the values. */
export async function sightingsOf(
  log: ReadLog,
  ledger: Ledger | undefined,
  context: RenderContext,
  marks: Marks,
): Promise<Map<string, Sighting>> {
  const sightings = new Map<string, Sighting>();
  const add = (subject: Subject, see: () => Omit<Sighting, 'subject'>): void => {
    const name = nameOf(subject);
    if (!sightings.has(name)) sightings.set(name, { subject, ...see() });
  };

  for (const entry of log.secrets) {
    const { store, answer } = entry;
    const subject = await subjectOf(entry, context);
    const isInRepository = typeOfStore(context.settings, store)?.isInRepository;
    const nature = isInRepository ? 'repository' : answer && 'content' in answer ? answer.nature : undefined;
    if (!subject) continue;
    add(subject, () => {
      if (nature === 'repository' || nature === 'issued') return { nature, mark: UNMARKED };
      return { nature, mark: answer ? marks.ofSecret(subject, answer) : FAILED };
    });
  }
  for (const { name, answer } of log.lookups) {
    const subject: Subject = { type: 'lookup', cluster: await context.clusterName('destination'), ...name };
    add(subject, () => ({ mark: marks.ofLookup(name.name, answer) }));
  }
  if (ledger) {
    const { agesOf, markOfAges } = await import('./generated.ts');
    for (const [field, ages] of agesOf(ledger)) add({ type: 'generated', field }, () => ({ mark: markOfAges(ages) }));
  }
  return sightings;
}

/** Spelled so that it means the same without the application. Undefined if the cluster cannot be worked out. */
async function subjectOf(
  { store, reference, answer }: ReadLog['secrets'][number],
  context: RenderContext,
): Promise<SecretSubject | undefined> {
  const { syntax, path, version, parameters } = reference;
  const objects = typeOfStore(context.settings, store)?.objects;
  if (!objects) {
    const key = [...((answer && 'content' in answer && answer.key) || []), ...reference.key];
    return { type: 'secret', store, syntax, path, version, parameters, key };
  }
  const { key, ...object } = objects.parse(reference, context.application.namespace);
  const cluster = object.cluster && (await context.clusterName(object.cluster).catch(() => undefined));
  if (object.cluster && !cluster) return undefined;
  return {
    type: 'secret',
    store,
    ...objects.format({ ...object, cluster }),
    key: [...(key ? [key] : []), ...reference.key],
  };
}
