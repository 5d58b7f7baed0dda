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

export class SettingsFile {
  /** The text at the latest load, or undefined if there was none to read. */
  #seen: string | undefined;

  /** `parse` reads the file, and throws if it is faulty. */
  constructor(
    private readonly path: string,
    private readonly parse: () => Settings,
  ) {}

  /** The text is noted first, so that a change at any later moment is noticed. */
  load(): Settings {
    this.#seen = this.#read();
    return this.parse();
  }

  /** Calls `apply` with each new version. While the file is faulty, or `apply` throws, the log says so every minute. */
  follow(apply: (settings: Settings) => Promise<void>, metrics: Metrics): void {
    let remindAt = Infinity;
    const check = async (): Promise<void> => {
      if (this.#read() === this.#seen && performance.now() < remindAt) return;
      try {
        await apply(this.load());
        remindAt = Infinity;
        log('info', 'the new settings are in force');
      } catch (error) {
        remindAt = performance.now() + REMINDER_MS;
        log('error', 'the settings are faulty, so the last good ones stay in force', {
          error: report(error).trimEnd(),
        });
      }
      metrics.settingsValid.set(Number(remindAt === Infinity));
    };
    metrics.settingsValid.set(1);
    setInterval(check, INTERVAL_MS).unref();
  }

  #read(): string | undefined {
    return quietly(() => readFileSync(this.path, 'latin1'));
  }
}
