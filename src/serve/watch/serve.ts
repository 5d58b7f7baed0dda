// The process: every replica serves its health and contends for the Lease, and the one that holds it works.

import { SessionPool } from '../../access/projects/pool.ts';
import { argoCdNamespace } from '../../access/projects/project.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { type Endpoint, listenOn } from '../../lib/http/listen.ts';
import type { Environment } from '../../lib/process/run.ts';
import { pause, sharedController } from '../../lib/time.ts';
import { log, monitoringServer } from '../monitoring.ts';
import type { Pace } from './context.ts';
import { Leader } from './leader.ts';
import { Lease } from './lease.ts';
import { Telemetry } from './telemetry.ts';

/** A leader that cannot renew stops well before another may start. */
const LEADS_FOR_SHARE_OF_LEASE = 2 / 3;
const CLAIMS_PER_LEASE = 6;

export interface WatchOptions extends Pace {
  leaseSeconds: number;
  monitoring?: Endpoint;
}

/** Runs until `stopping` fires. */
export async function serve(
  options: WatchOptions,
  settings: Settings,
  env: Environment,
  stopping: AbortSignal,
): Promise<void> {
  const telemetry = new Telemetry();
  const lease = new Lease(settings.state?.namespace ?? argoCdNamespace(settings), options.leaseSeconds);
  // The Lease has its own connection, so that it never queues behind the leader's work.
  const claimant = new SessionPool({ ...settings, timeoutSeconds: lease.seconds / 2 }, env);
  // Without any way to reach Kubernetes, trying again would not help.
  await claimant.own(async () => undefined);

  let term: { leader: Leader; controller: AbortController } | undefined;
  let expiry: NodeJS.Timeout | undefined;
  let isInContact = false;
  const resign = (): void => {
    if (term) log('info', 'no longer leading');
    term?.controller.abort();
    term = undefined;
    telemetry.leader.set(0);
  };
  const lead = (): void => {
    log('info', 'leading', { holder: lease.holder });
    const controller = sharedController();
    const leader = new Leader({
      ...options,
      sessions: new SessionPool(settings, env),
      telemetry,
      signal: controller.signal,
    });
    term = { leader, controller };
    telemetry.leader.set(1);
    leader.run().catch((error) => {
      if (controller.signal.aborted) return;
      telemetry.failed('starting over', error);
      resign();
    });
  };
  if (options.monitoring) {
    const server = monitoringServer(telemetry, async () => isInContact && (term?.leader.isReady ?? true));
    log('info', 'serving health and metrics', { port: await listenOn(server, options.monitoring) });
  }

  while (!stopping.aborted) {
    const startedAt = performance.now();
    try {
      const isHeld = await claimant.own((client) => lease.claim(client));
      isInContact = true;
      clearTimeout(expiry);
      if (!isHeld) resign();
      else {
        expiry = setTimeout(resign, lease.seconds * 1000 * LEADS_FOR_SHARE_OF_LEASE - (performance.now() - startedAt));
        if (!term) lead();
      }
    } catch (error) {
      isInContact = false;
      telemetry.failed('cannot claim the Lease', error);
    }
    await pause((lease.seconds * 1000) / CLAIMS_PER_LEASE, stopping);
  }
  resign();
  await claimant
    .own((client) => lease.release(client))
    .catch((error) => telemetry.failed('cannot release the Lease', error));
}
