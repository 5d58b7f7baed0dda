// The gateway follows its settings file. Kubernetes replaces a mounted ConfigMap through a link, which no watch on the
// file would see, so the file is read at intervals.

import { readFileSync } from 'node:fs';
import type { Settings } from '../../access/settings/schema.ts';
import { report } from '../../lib/errors/report.ts';
import { quietly } from '../../lib/files/sweep.ts';
import { log } from '../monitoring.ts';
import type { Metrics } from './metrics.ts';

const INTERVAL_MS = 1000;
const REMINDER_MS = 60_000;

export interface SettingsFile {
  path: string;
  /** Throws if the file is faulty. */
  load: () => Settings;
}

/** Calls `apply` with each new version of the file. While the file is faulty, or `apply` throws, the log says so every minute. */
export function followSettings(
  { path, load }: SettingsFile,
  apply: (settings: Settings) => Promise<void>,
  metrics: Metrics,
): void {
  const read = (): string | undefined => quietly(() => readFileSync(path, 'latin1'));
  let seen = read();
  let remindAt = Infinity;
  const check = async (): Promise<void> => {
    const text = read();
    if (text === seen && performance.now() < remindAt) return;
    seen = text;
    try {
      await apply(load());
      remindAt = Infinity;
      log('info', 'the new settings are in force');
    } catch (error) {
      remindAt = performance.now() + REMINDER_MS;
      log('error', 'the settings are faulty, so the last good ones stay in force', { error: report(error).trimEnd() });
    }
    metrics.settingsValid.set(Number(remindAt === Infinity));
  };
  metrics.settingsValid.set(1);
  setInterval(check, INTERVAL_MS).unref();
}
