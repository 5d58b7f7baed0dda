import { addFile, findSetup } from '../applications/find.ts';
import { isFindingId } from '../doctor/catalog.ts';
import { diagnose, examine } from '../doctor/diagnose.ts';
import { reportAsJson, reportAsText, wantsColour } from '../doctor/report.ts';
import { hintForId, splitIds } from '../doctor/silence.ts';
import { PurserError } from '../errors/error.ts';
import { oneOf, readArguments } from './command.ts';
import { readStandardInput } from './streams.ts';

export const help = `Usage: purser doctor [PATH...|-] [FLAGS]

Finds the faults of an Argo CD set-up that fail without a word, and shows the corrected YAML. PATH is a file or a
folder (default: .) with Applications, ApplicationSets, plugin definitions, or values of Argo CD's charts.

      --ignore ID,...   Silence these findings. In a file: # purser/doctor-ignore: ID
  -o, --output FORMAT   text (default) or json

Exits with 1 if it finds an error. Warnings and notes leave the status at 0.

Example:
  purser doctor apps/ argocd/values.yaml
`;

const FLAGS = {
  ignore: { type: 'string', multiple: true },
  output: { type: 'string', short: 'o' },
} as const;

export async function run(args: string[]): Promise<number> {
  const { values: flags, positionals } = readArguments(args, FLAGS, Number.POSITIVE_INFINITY);
  const format = oneOf('--output', flags.output, ['text', 'json']);
  const ignored = (flags.ignore ?? []).flatMap(splitIds);
  const unknown = ignored.find((id) => !isFindingId(id));
  if (unknown) throw new PurserError('usage', `no finding has the id "${unknown}"`, hintForId(unknown));

  const paths = positionals.length > 0 ? positionals : ['.'];
  const setup = findSetup(paths.filter((path) => path !== '-'));
  if (paths.includes('-')) addFile(setup, '(standard input)', await readStandardInput());

  const diagnosis = diagnose(setup, examine(setup), ignored);
  const { stdout, env } = process;
  await print(format === 'json' ? reportAsJson(diagnosis) : reportAsText(diagnosis, wantsColour(stdout, env)));
  return diagnosis.findings.some(({ severity }) => severity === 'error') ? 1 : 0;
}

/** A reader that leaves early, as `head` does, changes nothing about the findings. */
function print(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const done = (error?: NodeJS.ErrnoException | null) =>
      error && error.code !== 'EPIPE' ? reject(error) : resolve();
    process.stdout.on('error', done).write(text, done);
  });
}
