import { type Options, optionsSchema } from '../../config/schema.ts';
import { validate } from '../../config/validate.ts';
import { PurserError } from '../../errors/error.ts';
import type { Message } from '../grpc/message.ts';
import { DIRECTORY, ENTRY, HELM, JSONNET, SOURCE } from '../protocol.ts';

const PREFIX = 'purser.';
const FLAGS = ['allowUnused', 'newInstall', 'stable'];

/** Takes the application's options out of its Helm parameters or its Jsonnet `extVars`. */
export function takeOptions(written: Message): { source: Message; options: Options } {
  const given = new Map<string, string | boolean>();
  const take = (holder: Message, [field, ...below]: number[]): Message => {
    if (field === undefined) return holder;
    if (below.length > 0) {
      const block = holder.message(field);
      const changed = block && take(block, below);
      return changed && changed !== block ? holder.with(field, changed) : holder;
    }
    const entries = holder.messages(field);
    const own = entries.filter((entry) => entry.text(ENTRY.name).startsWith(PREFIX));
    for (const entry of own) {
      const [name, value] = [entry.text(ENTRY.name).slice(PREFIX.length), entry.text(ENTRY.value)];
      given.set(name, FLAGS.includes(name) && /^(true|false)$/.test(value) ? value === 'true' : value);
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
  refusePluginOptions(given);
  const blame = {
    code: 'input',
    where: `the parameters that start with "${PREFIX}"`,
    manual: 'docs/gateway.md',
  } as const;
  return { source, options: validate(optionsSchema, Object.fromEntries(given), blame) };
}

function refusePluginOptions(given: ReadonlyMap<string, string | boolean>): void {
  const refused = [...given].find(
    ([name, value]) =>
      name === 'fresh' || (name === 'stable' && value === true) || (name === 'resolve' && value === 'before'),
  );
  if (!refused) return;
  throw new PurserError(
    'input',
    `${PREFIX}${refused[0]} asks for something that only the plugin does`,
    'Remove the parameter, or render this source with the plugin: see docs/plugin.md.',
  );
}
