import { memo } from '../async/memo.ts';
import { PurserError } from '../errors/error.ts';
import { pathOf } from '../kubernetes/resources.ts';
import type { Owner } from '../state/store.ts';
import { isProtectedSecret, protectedSecret } from '../tenancy/policy.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { listAt, textAt, type ValueMap } from '../yaml/value.ts';
import { fieldsOfObject, type ObjectName, type OutputField, objectId } from './fields.ts';

/** The application's destination cluster, read as its project. */
export class LiveCluster {
  readonly #objects = new Map<string, Promise<ValueMap | undefined>>();

  constructor(
    private readonly tenant: Tenant,
    private readonly notify: (text: string) => void,
  ) {}

  /** False for a person who has not passed `--live`. */
  get isInReach(): boolean {
    const { caller, isLive } = this.tenant.application;
    return caller !== 'person' || isLive === true;
  }

  /** An object, or with an empty name a list. Undefined means absent, and never a denial or an outage. */
  get(name: ObjectName): Promise<ValueMap | undefined> {
    return memo(this.#objects, `${name.apiVersion}/${objectId(name)}`, () => this.#read(name));
  }

  /** The discovery document of an API group's version. */
  resources(apiVersion: string): Promise<ValueMap | undefined> {
    return memo(this.#objects, apiVersion, async () => {
      if (!/^[a-z0-9][a-z0-9.-]*\/v[a-z0-9]+$/.test(apiVersion)) return undefined;
      return (await this.tenant.client('destination')).get(`/apis/${apiVersion}`);
    });
  }

  /** What `field` holds in the cluster now, for adoption. Undefined if it holds nothing, or need not be checked. */
  async valueOf({ owner, key, holder }: Pick<OutputField, 'owner' | 'key' | 'holder'>): Promise<string | undefined> {
    if (!this.isInReach) {
      if (holder === 'Secret')
        this.notify(
          'new values were generated without a look at the cluster; with --live, values that are live are kept',
        );
      return undefined;
    }
    try {
      const object = owner.name === '' ? undefined : await this.get(owner);
      return (object && fieldsOfObject(object).find((field) => field.key === key)?.value) || undefined;
    } catch (error) {
      if (!(error instanceof PurserError)) throw error;
      const problem = `cannot check whether ${owner.kind} ${owner.namespace}/${owner.name} is live: ${error.message}`;
      // A project need not be able to read every kind that it deploys. Its Secrets, and an outage, are another matter.
      if (this.tenant.options.newInstall || (holder !== 'Secret' && error.code === 'denied'))
        return void this.notify(problem);
      const next = `${error.next}\n  Or, if the application has never been deployed, set the option newInstall.`;
      throw new PurserError(error.code, `nothing new is generated, since Purser ${problem}`, next);
    }
  }

  async #read({ apiVersion, kind, namespace, name }: ObjectName): Promise<ValueMap | undefined> {
    const { settings } = this.tenant;
    const client = await this.tenant.client('destination');
    const resource = await client.resourceOf(apiVersion, kind);
    if (!resource) return undefined;
    const isSecret = resource.apiVersion === 'v1' && resource.plural === 'secrets';
    if (isSecret && isProtectedSecret(settings, namespace, name)) throw protectedSecret(namespace, name || '*');

    const object = await client.get(pathOf(resource, namespace, name));
    if (!object || !isSecret || name !== '') return object;
    const items = listAt(object, 'items').filter(
      (item) =>
        !isProtectedSecret(
          settings,
          textAt(item, 'metadata', 'namespace') ?? '',
          textAt(item, 'metadata', 'name') ?? '',
        ),
    );
    return { ...object, items };
  }
}

export function cannotAdopt(id: string, { project, application }: Owner, reason: string): PurserError {
  const [kind, namespace, name, ...key] = id.split('/');
  return new PurserError(
    'adoption',
    `the key ${key.join('/')} of ${kind} ${namespace}/${name} holds a value that would be overwritten: ${reason}`,
    'Keep it by supplying it (as a value, or a reference), or by restoring the state (purser state import). ' +
      `To replace it, with the same --config or --state-dir: purser rotate ${application} --project ${project} ${name}/${key.join('/')} --discard-live --namespace ${namespace}`,
  );
}
