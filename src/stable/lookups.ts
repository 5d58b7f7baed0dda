// What a chart's `lookup` sees: the destination cluster, except for the chart's own objects.
import { PurserError } from '../errors/error.ts';
import { mayHaveSecrets } from '../tenancy/application.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { listAt, textAt, type Value, type ValueMap } from '../yaml/value.ts';
import { nameOf, type ObjectName, objectId } from './fields.ts';
import type { LiveCluster } from './live.ts';
import type { ApiResource } from './server/routes.ts';

/** The core group does not change, and knowing it lets a chart find its own Secrets without any cluster. */
const CORE_RESOURCES: ApiResource[] = [
  ...[
    'ConfigMap',
    'Event',
    'LimitRange',
    'PersistentVolumeClaim',
    'Pod',
    'PodTemplate',
    'ReplicationController',
    'ResourceQuota',
    'Secret',
    'Service',
    'ServiceAccount',
  ].map((kind) => ({ kind, name: `${kind.toLowerCase()}s`, namespaced: true })),
  ...['Namespace', 'Node', 'PersistentVolume'].map((kind) => ({
    kind,
    name: `${kind.toLowerCase()}s`,
    namespaced: false,
  })),
  { kind: 'Endpoints', name: 'endpoints', namespaced: true },
];

/** The chart's own objects by id, each with what `lookup` is to find: a stand-in, or nothing. */
export type View = ReadonlyMap<string, ValueMap | undefined>;

/** The lookups of one run. */
export class Lookups {
  /** The ids of the objects that the chart asked for by name. */
  readonly asked = new Set<string>();
  /** The live objects that it was shown, by id. */
  readonly shown = new Map<string, ValueMap>();
  /** What the destination cluster was asked, and answered. */
  readonly answers: { name: ObjectName; answer: ValueMap | undefined }[] = [];
  isUsed = false;
  hasListed = false;
  hasReadDestination = false;

  constructor(
    private readonly destination: Destination,
    readonly view: View,
    private readonly disguise: (object: ValueMap) => ValueMap = (object) => object,
  ) {}

  get ownAsked(): string[] {
    return [...this.asked].filter((id) => this.view.has(id));
  }

  async resources(apiVersion: string): Promise<ApiResource[]> {
    this.isUsed = true;
    this.hasReadDestination ||= apiVersion !== 'v1';
    return apiVersion === 'v1' ? CORE_RESOURCES : this.destination.resources(apiVersion);
  }

  async lookup(name: ObjectName): Promise<ValueMap | undefined> {
    const id = objectId(name);
    if (name.name === '') this.hasListed = true;
    else this.asked.add(id);
    if (this.view.has(id)) return this.view.get(id);
    this.hasReadDestination = true;
    const live = await this.destination.get(name);
    if (!this.destination.isEmpty) this.answers.push({ name, answer: live });
    if (!live || name.name !== '') return live && this.#show(live, id);

    const idOf = (item: ValueMap): string => objectId(nameOf(item, ''));
    const items = listAt(live, 'items').map((item) => ({
      ...(item as ValueMap),
      apiVersion: name.apiVersion,
      kind: name.kind,
    }));
    // A list's resourceVersion changes with every write to the cluster.
    return {
      ...live,
      metadata: {},
      items: items.filter((item) => !this.view.has(idOf(item))).map((item) => this.#show(item, idOf(item))),
    };
  }

  #show(object: ValueMap, id: string): ValueMap {
    this.shown.set(id, object);
    return this.disguise(object);
  }
}

/** The destination cluster as lookups see it. Where it is not to be read, it is empty, and the user is told. */
export class Destination {
  constructor(
    private readonly live: LiveCluster,
    private readonly tenant: Tenant,
    private readonly notify: (text: string) => void,
  ) {}

  async resources(apiVersion: string): Promise<ApiResource[]> {
    const served = await this.#read(apiVersion, () => this.live.resources(apiVersion));
    return listAt(served, 'resources').map((resource: Value) => ({
      name: textAt(resource, 'name') ?? '',
      kind: textAt(resource, 'kind') ?? '',
      namespaced: (resource as ValueMap).namespaced === true,
    }));
  }

  get isEmpty(): boolean {
    return this.tenant.options.newInstall === true || !this.live.isInReach;
  }

  get(name: ObjectName): Promise<ValueMap | undefined> {
    return this.#read(name.kind, () => this.live.get(name));
  }

  async #read(what: string, read: () => Promise<ValueMap | undefined>): Promise<ValueMap | undefined> {
    if (!mayHaveSecrets(this.tenant.application))
      return void this.notify("the chart's lookup finds nothing in this kind of render");
    if (this.isEmpty) {
      const reason = this.tenant.options.newInstall
        ? 'newInstall is set'
        : 'pass --live to let it read the current cluster';
      return void this.notify(`the chart's lookup sees only the application's own generated Secrets (${reason})`);
    }
    try {
      return await read();
    } catch (error) {
      throw error instanceof PurserError ? error.at(`the chart's lookup of ${what}`) : error;
    }
  }
}
