import { type Item, listItems } from '../stable/ledger/inventory.ts';
import { LedgerSession } from '../stable/ledger/session.ts';
import { oneOf, readArguments } from './command.ts';
import { findOwner, STATE_FLAGS, STATE_FLAGS_HELP, stateOf } from './ledgers.ts';

export const help = `Usage: purser status [APP] [FLAGS]

Lists the generated values of an application, or of all, by the Secret and key they land in. Never shows a value.

  -o, --output table|json
${STATE_FLAGS_HELP}

Example:
  purser status shop
`;

const HOUR_MS = 60 * 60 * 1000;

export async function run(args: string[]): Promise<string> {
  const {
    values: flags,
    positionals: [application],
  } = readArguments(args, { ...STATE_FLAGS, output: { type: 'string', short: 'o' } }, 1);
  const isJson = oneOf('--output', flags.output, ['table', 'json']) === 'json';
  const state = await stateOf(flags);
  const owners = application
    ? [await findOwner(state, application, flags.project)]
    : (await state.list('ledger')).filter(({ project }) => project === (flags.project ?? project));

  const applications = [];
  for (const { project, application } of owners) {
    applications.push({
      project,
      application,
      generated: listItems((await LedgerSession.load(state, { project, application })).ledger),
    });
  }
  if (isJson) return `${JSON.stringify({ applications }, null, 2)}\n`;
  const rows = applications.flatMap(({ project, application, generated }) =>
    generated.map((item) => [project, application, ...cells(item)]),
  );
  return table([['PROJECT', 'APP', 'NAMESPACE', 'KIND', 'NAME/KEY', 'MADE BY', 'AGE', 'EXPIRES'], ...rows]);
}

function cells({ namespace, kind, name, key, madeBy, createdAt, expiresAt }: Item): string[] {
  const hours = (Date.now() - Date.parse(createdAt)) / HOUR_MS;
  const age =
    hours >= 48 ? `${Math.floor(hours / 24)}d` : hours >= 1 ? `${Math.floor(hours)}h` : `${Math.floor(hours * 60)}m`;
  return [namespace || '-', kind, `${name}/${key}`, madeBy, age, expiresAt?.slice(0, 10) ?? '-'];
}

function table(rows: string[][]): string {
  const widthOf = (column: number): number =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
  const widths = rows[0]?.map((_, column) => widthOf(column) + 2) ?? [];
  return rows
    .map(
      (row) =>
        `${row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('')
          .trimEnd()}\n`,
    )
    .join('');
}
