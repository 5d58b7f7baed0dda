// Whoever can call the gateway can name any project. Where Argo CD has no client certificates, the gateway therefore
// admits only Argo CD's own pods, which it knows by their addresses.

import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pod } from '../../access/kubernetes/objects.ts';
import { isLabelledAsClient } from '../../argocd/clients.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { quietly } from '../../lib/files/sweep.ts';
import { ignore } from '../grpc/transport.ts';

/** How long the address of a pod that is gone may still be admitted. */
const LIST_LIFETIME_MS = 10_000;
/** Strangers cannot make the gateway list the pods more often than this. */
const SHORTEST_PAUSE_MS = 200;

export class Callers {
  #addresses = new Set<string>();
  #listedAt = -Infinity;
  #triedAt = -Infinity;
  #listing: Promise<void> | undefined;

  constructor(private readonly listPods: () => Promise<Pod[]>) {}

  /** Throws unless the other end of `socket` is one of Argo CD's pods. */
  async admit(socket: Socket | undefined): Promise<void> {
    const address = socket?.remoteAddress?.replace(/^::ffff:/, '') ?? '';
    if (socket && (address === '127.0.0.1' || address === '::1') && isPortForward(socket)) return;
    const isKnown = (): boolean => this.#addresses.has(address);
    const calledAt = performance.now();
    // The list is renewed before it is too old, so that steady calls never wait for it.
    if (calledAt - this.#triedAt > LIST_LIFETIME_MS / 2) this.#list().catch(ignore);
    // A list that was already on its way may not have a pod that has only just started.
    while (this.#listedAt < (isKnown() ? calledAt - LIST_LIFETIME_MS : calledAt)) await this.#list();
    if (isKnown()) return;
    throw new PurserError(
      'denied',
      `the caller at ${address} is not one of Argo CD's pods`,
      'Behind a service mesh or with hostNetwork, addresses do not tell: give Argo CD client certificates. See docs/gateway.md.',
    );
  }

  /** Throws if the pods have never been listed. A gateway that can admit nobody must not take an older one's place. */
  async checkReady(): Promise<void> {
    if (this.#listedAt === -Infinity) await this.#list();
  }

  #list(): Promise<void> {
    this.#listing ??= (async () => {
      await sleep(Math.max(0, this.#triedAt + SHORTEST_PAUSE_MS - performance.now()));
      this.#triedAt = performance.now();
      this.#addresses = new Set((await this.listPods()).filter(isClient).flatMap(addressesOf));
      this.#listedAt = this.#triedAt;
    })().finally(() => {
      this.#listing = undefined;
    });
    return this.#listing;
  }
}

/** A pod on the host's network shares its address with others, and one that has finished has given its own back. */
function isClient({ metadata, spec, status }: Pod): boolean {
  const isOver = status?.phase === 'Succeeded' || status?.phase === 'Failed';
  return isLabelledAsClient(metadata) && !spec?.hostNetwork && !isOver;
}

function addressesOf({ status }: Pod): string[] {
  return [status?.podIP, ...(status?.podIPs ?? []).map(({ ip }) => ip)].filter((address) => address !== undefined);
}

/**
 * `argocd --core` comes through a port-forward, which the container runtime opens on loopback as root. The pod's other
 * containers come from there too, and may run a tenant's code, but never as root. The kernel's tables say who owns the other end.
 */
function isPortForward({ remoteAddress, remotePort = 0, localPort = 0 }: Socket): boolean {
  const hex = (port: number): string => port.toString(16).toUpperCase().padStart(4, '0');
  const loopback = remoteAddress === '::1' ? '0{24}01000000' : '(?:0{16}FFFF0000)?0100007F';
  // An established connection: its two ends, its state, three counters, and the owner.
  const entry = new RegExp(` ${loopback}:${hex(remotePort)} \\w+:${hex(localPort)} 01 \\S+ \\S+ \\S+ +0 `);
  return ['tcp', 'tcp6'].some((table) => entry.test(quietly(() => readFileSync(`/proc/net/${table}`, 'latin1')) ?? ''));
}
