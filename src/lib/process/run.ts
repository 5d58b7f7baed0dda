import { type ChildProcess, spawn } from 'node:child_process';
import { addAbortListener } from 'node:events';
import { HOW_TO_WAIT_LONGER, PurserError, systemCode } from '../errors/error.ts';
import { once } from '../memo.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../yaml/limits.ts';
import { launchFailure, ProcessGroup } from './group.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface RunOptions {
  env: Environment;
  cwd?: string;
  /** Ends the program when the render's time is up. */
  signal: AbortSignal;
  /** Leaves the program on the user's terminal, and so in Purser's own process group. */
  mayPrompt?: boolean;
}

export interface RunResult {
  ok: boolean;
  stdout: Buffer;
  stderr: string;
}

const HARMLESS_VARIABLES = /^(PATH|TMPDIR|SSL_CERT_(FILE|DIR)|(HTTPS?|NO)_PROXY|(https?|no)_proxy|SYSTEMROOT)$/;

/** How Go's runtime, and so Helm and Kustomize, dies when it is refused memory. */
const GO_OUT_OF_MEMORY = /^(fatal error: |runtime: ).{0,40}(out of memory|cannot allocate memory)/m;

/** What a program needs to start and to reach the network, without the credentials in Purser's own environment. */
export function bareEnvironment(env: Environment): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => HARMLESS_VARIABLES.test(name)));
}

const running = new Set<() => unknown>();
const endChildrenOnExit = once(() =>
  process.prependListener('exit', () => {
    for (const end of running) end();
  }),
);

/**
 * Runs a program, whose arguments no shell interprets. A non-zero exit is a result; failing to start or to finish is an error. Neither the
 * program nor its children outlive the call, or Purser.
 */
export async function run(program: string, args: readonly string[], options: RunOptions): Promise<RunResult> {
  if (options.signal.aborted) throw outOfTime(program);
  const group = options.mayPrompt ? undefined : new ProcessGroup();
  let child: ChildProcess | undefined;
  const end = (): unknown => (group ? group.end() : child?.pid && child.kill('SIGKILL'));
  running.add(end);
  endChildrenOnExit();
  try {
    child = start(program, args, options, group);
    return await resultOf(child, program, options.signal);
  } finally {
    running.delete(end);
    await end();
    child?.stdout?.destroy();
    child?.stderr?.destroy();
  }
}

function start(program: string, args: readonly string[], { env, cwd }: RunOptions, group?: ProcessGroup): ChildProcess {
  if (args.some((argument) => argument.includes('\0'))) {
    throw new PurserError('input', `an argument for ${program} holds a NUL character`, 'Remove it.');
  }
  try {
    return (
      group?.spawn(program, args, { env, cwd }) ?? spawn(program, args, { env, cwd, stdio: ['ignore', 'pipe', 'pipe'] })
    );
  } catch (error) {
    if (systemCode(error) !== 'E2BIG') throw cannotStart(program, error);
    throw new PurserError('limit', `the arguments for ${program} are too long`, 'Move large values into a file.');
  }
}

function resultOf(child: ChildProcess, program: string, signal: AbortSignal): Promise<RunResult> {
  return new Promise((resolve, reject) => {
    let size = 0;
    const [stdout = [], stderr = []] = [child.stdout, child.stderr].map((stream) => {
      const chunks: Buffer[] = [];
      stream?.on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        size += chunk.length;
        if (size > MAX_INPUT_BYTES) reject(tooLarge(`the output of ${program}`));
      });
      return chunks;
    });

    // The time runs on after the program's exit, for as long as a child of its own holds the output open.
    const timeLimit = addAbortListener(signal, () => reject(outOfTime(program)));
    child.on('error', (error) => reject(cannotStart(program, error)));
    child.on('close', (status, killedBy) => {
      timeLimit[Symbol.dispose]();
      const errorOutput = Buffer.concat(stderr).toString();
      const failure = launchFailure(status, errorOutput);
      if (killedBy) reject(killed(program, killedBy));
      else if (status === 2 && GO_OUT_OF_MEMORY.test(errorOutput)) reject(outOfMemory(program));
      else if (failure) reject(cannotStart(program, failure));
      else resolve({ ok: status === 0, stdout: Buffer.concat(stdout), stderr: errorOutput });
    });
  });
}

function outOfTime(program: string): PurserError {
  return new PurserError('unavailable', `${program} did not finish in time`, `Try again. ${HOW_TO_WAIT_LONGER}`);
}

function killed(program: string, signal: string): PurserError {
  return new PurserError('program', `${program} was ended by ${signal}`, 'Check the memory limit of the container.');
}

function outOfMemory(program: string): PurserError {
  const next = 'Check the source for a loop that grows without end. In the gateway, --worker-memory sets the limit.';
  return new PurserError('limit', `${program} ran out of memory`, next);
}

export function cannotStart(program: string, error: unknown): PurserError {
  const message = `cannot run ${program} (${systemCode(error)})`;
  return new PurserError('program', message, `Install ${program}, or add its folder to PATH.`);
}
