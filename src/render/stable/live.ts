import { lookUp } from '../../access/projects/lookup.ts';
import { revisionsOf } from '../../argocd/application.ts';
import { readApplication } from '../../argocd/destination.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo, once } from '../../lib/memo.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { holdsMarker } from '../../syntax/references/markers.ts';
import type { RenderContext } from '../context.ts';
import { fieldsOfObject, type ObjectName, objectId } from './fields.ts';

/** What a look at one object gave. */
export type Observation =
  /** Without `object`, it is absent. `texts` are its fields that are not empty, by key. */
  | { state: 'seen'; object?: ValueMap; texts: ReadonlyMap<string, string> }
  | { state: 'not-looked' }
  | { state: 'failed'; error: PurserError };

/** The application's destination cluster, read as its project. Each object is read once. */
export class LiveCluster {
  /** What the cluster was asked and has answered, so that `purser watch` can notice when that changes. */
  readonly answers: { name: ObjectName; answer: ValueMap | undefined }[] = [];
  /** The objects that `look` has been asked for. */
  readonly looked: ObjectName[] = [];
  readonly #objects = new Map<string, Promise<ValueMap | undefined>>();
  readonly #observations = new Map<string, Promise<Observation>>();

  constructor(private readonly context: RenderContext) {}

  /** False for a person who has not passed `--live`. */
  get isInReach(): boolean {
    const { caller, isLive } = this.context.application;
    return caller !== 'person' || isLive === true;
  }

  /** Undefined if the cluster is not in reach, or it is not known which one it is. */
  async name(): Promise<string | undefined> {
    if (!this.isInReach) return undefined;
    return this.context
      .clusterName('destination')
      .catch((error) => (error instanceof PurserError ? undefined : Promise.reject(error)));
  }

  /** An object, or with an empty name a list. Undefined means absent, and never a denial or an outage. */
  get(name: ObjectName): Promise<ValueMap | undefined> {
    return memo(this.#objects, `${name.apiVersion}/${objectId(name)}`, async () => {
      const answer = await lookUp(await this.context.client('destination'), this.context.settings, name);
      this.answers.push({ name, answer });
      return answer;
    });
  }

  /** The discovery document of an API group's version. */
  resources(apiVersion: string): Promise<ValueMap | undefined> {
    return memo(this.#objects, apiVersion, async () => {
      if (!/^[a-z0-9][a-z0-9.-]*\/v[a-z0-9]+$/.test(apiVersion)) return undefined;
      return (await this.context.client('destination')).get(`/apis/${apiVersion}`);
    });
  }

  /** The revisions that Argo CD has lately synced, and the one that it compares with. Empty if that is not known. */
  readonly syncedRevisions = once(async (): Promise<string[]> => {
    const { application, settings } = this.context;
    if (application.caller !== 'argocd') return [];
    const stored = await readApplication(await this.context.session.ownClient(), application, settings);
    // A commit that changes nothing is never synced, and is deployed all the same.
    return [...(stored?.status?.history ?? []), stored?.status?.sync].flatMap(revisionsOf);
  });

  /** Like `get`, for a caller that can sometimes do without an answer. */
  look(name: ObjectName): Promise<Observation> {
    return memo(this.#observations, `${name.apiVersion}/${objectId(name)}`, async (): Promise<Observation> => {
      if (!this.isInReach || name.name === '') return { state: 'not-looked' };
      this.looked.push(name);
      try {
        const object = await this.get(name);
        const fields = object ? fieldsOfObject(object, true).filter(({ value }) => value !== '') : [];
        return { state: 'seen', object, texts: new Map(fields.map(({ key, value }) => [key, value])) };
      } catch (error) {
        if (error instanceof PurserError) return { state: 'failed', error };
        throw error;
      }
    });
  }
}

/** Whether a live text is a reference, a stand-in or sealed data: what a sync leaves behind when it bypasses Purser. */
export function isLeftover(text: string): boolean {
  return holdsMarker(text) || /purser-sealed:\d|^<(?:[a-z_./-]+|[A-Z_]+)(?: *\|[^<>]+)?>$/.test(text);
}
