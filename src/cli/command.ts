// What a command is, and how it reads its arguments.

import { type ParseArgsConfig, parseArgs } from 'node:util';
import { PurserError, suggestNearest } from '../lib/errors/error.ts';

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
    const [message = ''] = (error as Error).message.split(/\. |\n/, 1);
    const unknown = /^Unknown option '(--.+)'/.exec(message)?.[1];
    throw usageError(
      message,
      unknown &&
        suggestNearest(
          unknown,
          Object.keys(options).map((name) => `--${name}`),
        ),
    );
  }
  if (parsed.positionals.length > maxOperands) throw usageError('too many arguments');
  return parsed;
}

export function usageError(message: string, hint = ''): PurserError {
  return new PurserError('usage', message, `${hint}Add --help to see how the command is used.`);
}

export function oneOf<const Choice extends string>(
  flag: string,
  value: string | undefined,
  choices: readonly Choice[],
): Choice | undefined {
  if (value === undefined || choices.includes(value as Choice)) return value as Choice | undefined;
  throw usageError(`${flag} must be ${choices.join(' or ')}`);
}
