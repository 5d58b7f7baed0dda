import { PurserError } from '../errors/error.ts';
import { suggestNearest } from '../errors/nearest.ts';
import { parseFieldId } from '../stable/fields.ts';
import { listItems, rotate } from '../stable/ledger/inventory.ts';
import { LedgerSession } from '../stable/ledger/session.ts';
import { readArguments, usageError } from './command.ts';
import { findOwner, STATE_FLAGS, STATE_FLAGS_HELP, stateOf } from './ledgers.ts';

export const help = `Usage: purser rotate APP [SECRET[/KEY]] [FLAGS]

Forgets generated values, so that the next render (in Argo CD, a hard refresh) makes new ones. Without SECRET, all of
the application's. A database does not learn of its new password by itself.

  -n, --namespace NAME  The Secret's namespace, where several have one of this name
      --discard-live    Let the next render overwrite a live SECRET/KEY that could not be adopted; needs --namespace
${STATE_FLAGS_HELP}

Example:
  purser rotate shop shop-session/cookie-key
`;

const FLAGS = {
  ...STATE_FLAGS,
  namespace: { type: 'string', short: 'n' },
  'discard-live': { type: 'boolean' },
} as const;

export async function run(args: string[]): Promise<string> {
  const {
    values: flags,
    positionals: [application, target],
  } = readArguments(args, FLAGS, 2);
  if (!application) throw usageError('an application is required');
  const [, name, key] = /^([^/]+)(?:\/(.+))?$/.exec(target ?? '') ?? [];
  if (target !== undefined && name === undefined) throw usageError('the second argument is SECRET or SECRET/KEY');
  if (flags['discard-live'] && !(key && flags.namespace))
    throw usageError('--discard-live needs SECRET/KEY and --namespace');

  const state = await stateOf(flags);
  // A render that stopped at a live value has stored nothing, so there may be no ledger yet.
  const owner = flags['discard-live']
    ? { project: flags.project ?? 'default', application }
    : await findOwner(state, application, flags.project);
  const matches = (field: ReturnType<typeof parseFieldId>): boolean =>
    field.name === (name ?? field.name) &&
    field.key === (key ?? field.key) &&
    field.namespace === (flags.namespace ?? field.namespace);

  for (;;) {
    const session = await LedgerSession.load(state, owner);
    const items = listItems(session.ledger);
    // A Secret often shares its name with a workload, and is what was meant.
    const onlySecrets = name !== undefined && items.some((item) => item.kind === 'Secret' && matches(item));
    const changed = rotate(
      session.ledger,
      (id) => matches(parseFieldId(id)) && (!onlySecrets || id.startsWith('Secret/')),
    );
    if (flags['discard-live']) {
      changed.push(`Secret/${flags.namespace}/${target}`);
      session.ledger.rotated = [...new Set([...session.ledger.rotated, ...changed])];
    }
    if (changed.length === 0) {
      const next = `${suggestNearest(
        target ?? '',
        items.map((item) => `${item.name}/${item.key}`),
      )}See purser status ${application}.`;
      throw new PurserError('absent', `no generated value lands in ${target ?? 'this application'}`, next);
    }
    if (await session.commit()) return [...new Set(changed)].map((id) => `${id} changes at the next render\n`).join('');
  }
}
