import { type Options, optionsSchema } from '../../config/schema.ts';
import { validate } from '../../config/validate.ts';
import type { Message } from '../grpc/message.ts';
import { DIRECTORY, ENTRY, HELM, JSONNET, SOURCE } from '../protocol.ts';

const PREFIX = 'purser.';
const FLAGS = ['allowUnused', 'newInstall', 'stable'];

type Given = string | boolean | string[];

/** Takes the application's options out of its Helm parameters or its Jsonnet `extVars`. */
export function takeOptions(written: Message): { source: Message; options: Options } {
  const given = new Map<string, Given>();
  const take = (holder: Message, [field, ...below]: number[]): Message => {
    if (field === undefined) return holder;
    if (below.length > 0) {
      const block = holder.message(field);
      const changed = block && take(block, below);
      return changed && changed !== block ? holder.with(field, changed) : holder;
    }
    const entries = holder.messages(field);
    const own = entries.filter((entry) => entry.text(ENTRY.name).toLowerCase().startsWith(PREFIX));
    for (const entry of own) {
      const [name, value] = [entry.text(ENTRY.name).slice(PREFIX.length), entry.text(ENTRY.value)];
      given.set(name, typed(name, value));
    }
    return own.length > 0
      ? holder.with(
          field,
          entries.filter((entry) => !own.includes(entry)),
        )
      : holder;
  };

  const source = take(take(written, [SOURCE.helm, HELM.parameters]), [
    SOURCE.directory,
    DIRECTORY.jsonnet,
    JSONNET.extVars,
  ]);
  if (given.size === 0) return { source, options: {} };
  const blame = {
    code: 'input',
    where: `the parameters that start with "${PREFIX}"`,
    manual: 'docs/gateway.md',
  } as const;
  return { source, options: validate(optionsSchema, Object.fromEntries(given), blame) };
}

/** A Helm parameter is text. A list is written `a,b` or, as for Helm, `{a,b}`. */
function typed(name: string, value: string): Given {
  if (name === 'fresh')
    return value
      .replace(/^\{(.*)\}$/s, '$1')
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean);
  return FLAGS.includes(name) && /^(true|false)$/.test(value) ? value === 'true' : value;
}
