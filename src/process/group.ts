// A program is started in a process group of its own, so that whatever it starts can be ended with it.
import { spawn } from 'node:child_process';

/** Nothing is ever written to its input, so `read` returns when this process is gone, however that came about. */
const WATCHDOG = 'read _; kill -s KILL -- "-$1"';

/** Ends the group of `leader` when told to, or when this process is killed and can tell nobody. */
export class ProcessGroup {
  readonly #watchdog;
  readonly #watchdogEnded: Promise<unknown>;

  constructor(private readonly leader: number) {
    const args = ['-c', WATCHDOG, 'purser-watchdog', String(leader)];
    this.#watchdog = spawn('/bin/sh', args, { env: {}, detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    // Without a shell there is no watchdog, and the program still runs.
    this.#watchdogEnded = new Promise((resolve) => this.#watchdog.on('error', resolve).on('exit', resolve));
  }

  /** Resolves once the watchdog is reaped: a container's first process may never do that for an orphan. */
  end(): Promise<unknown> {
    try {
      process.kill(-this.leader, 'SIGKILL');
    } catch {
      // The group is empty already.
    }
    if (this.#watchdog.pid) this.#watchdog.kill('SIGKILL');
    return this.#watchdogEnded;
  }
}
