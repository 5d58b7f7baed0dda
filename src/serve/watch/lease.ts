import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { LEASES, pathOf } from '../../access/kubernetes/resources.ts';
import { mapAt, textAt, type ValueMap } from '../../lib/yaml/value.ts';

const NAME = 'purser-watch';

/** One replica's claim to lead. Expiry is judged by how long the Lease has stood still here, so clocks need not agree. */
export class Lease {
  readonly holder = `${hostname()}_${randomUUID().slice(0, 8)}`;
  #observed = { version: '', at: 0 };

  constructor(
    private readonly namespace: string,
    readonly seconds: number,
  ) {}

  /** Takes or renews the Lease, unless another replica holds it. */
  async claim(client: KubernetesClient): Promise<boolean> {
    const lease = await client.get(pathOf(LEASES, this.namespace, NAME));
    const before = mapAt(lease, 'spec');
    const isOwn = before.holderIdentity === this.holder;
    if (lease && before.holderIdentity && !isOwn && !this.#hasExpired(lease)) return false;

    const now = new Date().toISOString().replace('Z', '000Z');
    const taken = { acquireTime: now, leaseTransitions: Number(before.leaseTransitions ?? 0) + (lease ? 1 : 0) };
    const spec = {
      ...before,
      ...(!isOwn && taken),
      holderIdentity: this.holder,
      leaseDurationSeconds: this.seconds,
      renewTime: now,
    };
    const object = { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata: { name: NAME }, ...lease, spec };
    const path = pathOf(LEASES, this.namespace, lease && NAME);
    return (await client.send(lease ? 'PUT' : 'POST', path, object, [409])).status < 300;
  }

  /** Lets another replica take over at once. */
  async release(client: KubernetesClient): Promise<void> {
    const path = pathOf(LEASES, this.namespace, NAME);
    const lease = await client.get(path);
    if (textAt(lease, 'spec', 'holderIdentity') !== this.holder) return;
    await client.send('PUT', path, { ...lease, spec: { ...mapAt(lease, 'spec'), holderIdentity: '' } }, [409]);
  }

  #hasExpired(lease: ValueMap): boolean {
    const version = textAt(lease, 'metadata', 'resourceVersion') ?? '';
    if (version !== this.#observed.version) this.#observed = { version, at: performance.now() };
    const seconds = Number(mapAt(lease, 'spec').leaseDurationSeconds ?? this.seconds);
    return performance.now() - this.#observed.at > seconds * 1000;
  }
}
