import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { argoCdCheckout } from '../argocd/checkout.ts';
import { applicationFromArgoCd } from '../argocd/identity.ts';
import { cannotStart } from '../lib/process/run.ts';
import { RenderContext } from '../render/context.ts';
import { resolveEnvironment } from '../render/environment.ts';
import { readArguments, usageError } from './command.ts';
import { requiredSettings } from './settings.ts';

export const help = `Usage: purser exec [--config FILE] [--project NAME] -- COMMAND [ARGUMENTS]

For another plugin's sidecar: resolves the references in the ARGOCD_ENV_* variables as the application's project, and
runs COMMAND. The exit status is the command's.

Example:
  purser exec --config settings.yaml -- sh -c 'VAULT_TOKEN="$ARGOCD_ENV_VAULT_TOKEN" helmfile template'
`;

export async function run(args: string[]): Promise<number> {
  const divider = args.indexOf('--');
  const [program, ...programArgs] = divider < 0 ? [] : args.slice(divider + 1);
  if (!program) throw usageError('a command is required after --');
  const { values: flags } = readArguments(
    args.slice(0, divider),
    { config: { type: 'string' }, project: { type: 'string' } },
    0,
  );

  const application = applicationFromArgoCd(process.env);
  const context = RenderContext.open(
    requiredSettings(flags.config),
    { ...application, project: application.project ?? flags.project },
    process.env,
  );
  const env = await resolveEnvironment(context, argoCdCheckout(process.env, process.cwd()));

  return new Promise((resolve, reject) => {
    const child = spawn(program, programArgs, { env, stdio: 'inherit' });
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
    child.on('error', (error) => reject(cannotStart(program, error)));
    child.on('exit', (status, signal) => resolve(status ?? 128 + (signal ? constants.signals[signal] : 0)));
  });
}
