import { spawn } from 'node:child_process';
import { once } from '../async/memo.ts';
import { PurserError, systemCode } from '../errors/error.ts';
import { HOW_TO_WAIT_LONGER } from '../errors/hints.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../yaml/limits.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface RunOptions {
  env: Environment;
  cwd?: string;
  /** Ends the program when the render's time is up. */
  signal: AbortSignal;
}

export interface RunResult {
  ok: boolean;
  stdout: Buffer;
  stderr: string;
}

const HARMLESS_VARIABLES = /^(PATH|TMPDIR|SSL_CERT_(FILE|DIR)|(HTTPS?|NO)_PROXY|(https?|no)_proxy|SYSTEMROOT)$/;

/** What a program needs to start and to reach the network, without the credentials in Purser's own environment. */
export function bareEnvironment(env: Environment): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => HARMLESS_VARIABLES.test(name)));
}

const running = new Set<() => void>();
const endChildrenOnExit = once(() =>
  process.prependListener('exit', () => {
    for (const kill of running) kill();
  }),
);

/** Runs a program without a shell. A non-zero exit is a result; failing to start or to finish is an error. */
export function run(program: string, args: readonly string[], { env, cwd, signal }: RunOptions): Promise<RunResult> {
  return new Promise((resolve, reject) => {
    if (args.some((argument) => argument.includes('\0'))) {
      throw new PurserError('input', `an argument for ${program} holds a NUL character`, 'Remove it.');
    }
    const child = spawn(program, args, { env, cwd, signal, killSignal: 'SIGKILL', stdio: ['ignore', 'pipe', 'pipe'] });
    const kill = (): void => void child.kill('SIGKILL');
    running.add(kill);
    endChildrenOnExit();
    const fail = (error: PurserError): void => {
      kill();
      child.stdout.destroy();
      child.stderr.destroy();
      reject(error);
    };

    let size = 0;
    const [stdout = [], stderr = []] = [child.stdout, child.stderr].map((stream) => {
      const chunks: Buffer[] = [];
      stream.on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        size += chunk.length;
        if (size > MAX_INPUT_BYTES) fail(tooLarge(`the output of ${program}`));
      });
      return chunks;
    });

    child.on('error', (error) => fail(signal.aborted ? outOfTime(program) : cannotStart(program, error)));
    child.on('close', (status, killedBy) => {
      running.delete(kill);
      if (killedBy) reject(killed(program, killedBy));
      else resolve({ ok: status === 0, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() });
    });
  });
}

function outOfTime(program: string): PurserError {
  return new PurserError('unavailable', `${program} did not finish in time`, `Try again. ${HOW_TO_WAIT_LONGER}`);
}

function killed(program: string, signal: string): PurserError {
  return new PurserError('program', `${program} was ended by ${signal}`, 'Check the memory limit of the container.');
}

export function cannotStart(program: string, error: unknown): PurserError {
  const message = `cannot run ${program} (${systemCode(error)})`;
  return new PurserError('program', message, `Install ${program}, or add its folder to PATH.`);
}
