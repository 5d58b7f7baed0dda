// The ways a command ends. Requests that a failure left running are not waited for.
import { fstatSync, ftruncateSync, writeSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { PurserError, systemCode } from '../lib/errors/error.ts';
import { report } from '../lib/errors/report.ts';

const STDOUT = 1;
let hasFailed = false;

/** Exits with 0 only once all of `text` has been handed on. */
export async function succeed(text: string): Promise<void> {
  // Ctrl-C also ends the program before a pipe, and Node tells of the input's end first. Two turns span a poll for signals.
  await nextTurn();
  await nextTurn();
  if (hasFailed) return;
  const finish = (error?: unknown): void => (error ? fail(cannotPrint(error)) : process.exit(0));
  const status = fstatSync(STDOUT);
  if (status.isFile()) finish(printToFile(Buffer.from(text), status.size));
  else process.stdout.on('error', () => undefined).write(text, finish);
}

export function fail(error: unknown): void {
  hasFailed = true;
  const exit = (): never => process.exit(error instanceof PurserError && error.code === 'usage' ? 2 : 1);
  process.stderr.on('error', exit).write(report(error), exit);
}

/** Left to Node, these signals end the process without a word, and leave its programs and files behind. */
export function failOnSignals(next: string): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => {
      const commandHandlesIt = process.listenerCount(signal) > 1;
      if (commandHandlesIt) return;
      // The signal itself ends the process, last of all: only then does a shell stop its loop or its script.
      process.on('exit', () => process.removeAllListeners(signal).kill(process.pid, signal));
      fail(new PurserError('interrupted', `Purser was ended by ${signal}`, next));
    });
  }
}

/**
 * Node's stream takes a write that a full disk cut short for a success. This returns the error instead, and takes
 * back the part that was written, which could pass for a smaller application.
 */
function printToFile(bytes: Buffer, sizeBefore: number): unknown {
  let written = 0;
  try {
    while (written < bytes.length) written += writeSync(STDOUT, bytes, written);
    return undefined;
  } catch (error) {
    if (written > 0 && fstatSync(STDOUT).size === sizeBefore + written) ftruncateSync(STDOUT, sizeBefore);
    return error;
  }
}

function cannotPrint(error: unknown): PurserError {
  const next = 'Check the free space where it goes, or the program that reads it. Discard any part that arrived.';
  return new PurserError('system', `cannot write to the standard output (${systemCode(error)})`, next);
}
