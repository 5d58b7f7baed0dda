// An application's options as a native source gives them: parameters named `purser.NAME`.
import { type Options, optionsSchema } from '../access/settings/schema.ts';
import { validate } from '../access/settings/validate.ts';

export const OPTION_PREFIX = 'purser.';
const FLAGS = ['allowUnused', 'newInstall', 'stable'];

export function isOption(name: string): boolean {
  return name.toLowerCase().startsWith(OPTION_PREFIX);
}

/** The options among `parameters`. Of two with one name, the last holds. */
export function readOptions(parameters: readonly { name: string; value?: string }[]): Options {
  const given = parameters
    .filter(({ name }) => isOption(name))
    .map(({ name, value = '' }) => [name.slice(OPTION_PREFIX.length), value] as const);
  if (given.length === 0) return {};
  return validate(optionsSchema, Object.fromEntries(given.map(([name, value]) => [name, typed(name, value)])), {
    code: 'input',
    where: `the parameters that start with "${OPTION_PREFIX}"`,
    manual: 'docs/gateway.md',
  });
}

/** A Helm parameter is text. A list is written `a,b` or, as for Helm, `{a,b}`. */
function typed(name: string, value: string): string | boolean | string[] {
  if (name === 'fresh')
    return value
      .replace(/^\{(.*)\}$/s, '$1')
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean);
  return FLAGS.includes(name) && /^(true|false)$/.test(value) ? value === 'true' : value;
}
