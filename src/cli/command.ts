// What the commands share: reading arguments and settings, and writing results.

import { resolve } from 'node:path';
import { type ParseArgsConfig, parseArgs } from 'node:util';
import { settingsFromEnvironment, userStateDirectory } from '../config/environment.ts';
import type { Settings } from '../config/schema.ts';
import { PurserError } from '../errors/error.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../yaml/limits.ts';

export interface Command {
  help: string;
  /** Resolves to what goes to stdout, or to an exit status. Nothing is printed unless the whole command succeeds. */
  run(args: string[]): Promise<string | number>;
}

type Flags = NonNullable<ParseArgsConfig['options']>;
type Parsed<Given extends Flags> = ReturnType<typeof parseArgs<{ options: Given; allowPositionals: true }>>;

export function readArguments<const Given extends Flags>(
  args: string[],
  options: Given,
  maxOperands: number,
): Parsed<Given> {
  let parsed: Parsed<Given>;
  try {
    parsed = parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    throw usageError((error as Error).message.split(/\. |\n/, 1)[0] ?? '');
  }
  if (parsed.positionals.length > maxOperands) throw usageError('too many arguments');
  return parsed;
}

export function usageError(message: string): PurserError {
  return new PurserError('usage', message, 'Add --help to see how the command is used.');
}

export function oneOf<const Choice extends string>(
  flag: string,
  value: string | undefined,
  choices: readonly Choice[],
): Choice | undefined {
  if (value === undefined || choices.includes(value as Choice)) return value as Choice | undefined;
  throw usageError(`${flag} must be ${choices.join(' or ')}`);
}

/** The settings file from `--config` or PURSER_CONFIG, if either names one. */
export async function settingsFile(flag: string | undefined): Promise<Settings | undefined> {
  const path = flag ?? process.env.PURSER_CONFIG;
  return path ? (await import('../config/load.ts')).loadSettings(path) : undefined;
}

/** For commands that serve Argo CD, where a guess at the mode could hand every project one identity. */
export async function requiredSettings(flag: string | undefined): Promise<Settings> {
  const settings = await settingsFile(flag);
  if (settings?.tenancy?.mode) return settings;
  const next =
    'Point --config or PURSER_CONFIG at a file with `tenancy: { mode: projects }` or `tenancy: { mode: single }`.';
  throw new PurserError('settings', 'this command needs a settings file that names tenancy.mode', next);
}

/** For commands that a person runs: the usual variables and the user's own state stand in for what is not set. */
export async function personalSettings(flags: { config?: string; 'state-dir'?: string }): Promise<Settings> {
  return withState((await settingsFile(flags.config)) ?? settingsFromEnvironment(process.env), flags['state-dir']);
}

export function withState(settings: Settings, directory: string | undefined): Settings {
  if (directory !== undefined)
    return { ...settings, state: { namespace: settings.state?.namespace, directory: resolve(directory) } };
  return settings.state?.directory || settings.state?.namespace
    ? settings
    : { ...settings, state: { directory: userStateDirectory(process.env) } };
}

export async function readStandardInput(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) throw tooLarge('the standard input');
  }
  return Buffer.concat(chunks);
}

export function emptyInput(): PurserError {
  const next =
    'The command before the pipe has probably failed. An empty result would make Argo CD prune the application.';
  return new PurserError('input', 'the standard input is empty', next);
}

export function printNotices(notices: readonly string[]): void {
  for (const notice of notices) process.stderr.write(`notice: ${notice}\n`);
}
