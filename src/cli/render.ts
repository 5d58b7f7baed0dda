import { basename, relative } from 'node:path';
import { argoCdCheckout } from '../argocd/checkout.ts';
import type { ApplicationIdentity } from '../argocd/identity.ts';
import { Repository } from '../lib/files/repository.ts';
import { RenderContext } from '../render/context.ts';
import { render } from '../render/pipeline.ts';
import { detectType, type Source } from '../render/source.ts';
import { printJson, printYaml } from '../syntax/manifests/print.ts';
import { oneOf, readArguments, usageError } from './command.ts';
import {
  applicationWith,
  folderOf,
  isFolder,
  isUnderArgoCd,
  repositoryAround,
  standardInputSource,
} from './invocation.ts';
import { helmSource } from './render-chart.ts';
import { CHART_FLAGS, FLAGS, type Flags, SPELLINGS } from './render-flags.ts';
import { personalSettings } from './settings.ts';
import { printNotices } from './streams.ts';

export const help = `Usage: purser render [PATH|-] [FLAGS]

Renders a Helm chart, a kustomization or plain files, and resolves the references in them.

  -n, --namespace NAME        The destination namespace
      --app NAME              Whose generated values to use (default: the release name, else the folder's path
                              in the repository)
      --project NAME          The Argo CD project, whose identity and settings apply
      --config FILE           The settings file (default: PURSER_CONFIG, else the stores' usual variables)
      --state-dir DIR         Where generated values are kept
      --live                  Let lookup read the current cluster, and keep values that are live there
      --on-change none|restart  Stamp pod templates, so that pods restart when their Secrets or ConfigMaps change
      --cluster NAME          The destination, if it is not the current cluster
      --new-install           Generate values although the destination cannot be checked
      --repo-root DIR         The root of the repository (default: the Git checkout around PATH)
      --refs-path DIR         Kapitan's ref files, from PATH (default: /refs, at the root of the repository)
      --secrets-as FORM       plain, or external-secret for ExternalSecrets in place of Secrets with references
      --secret-store NAME     Their SecretStore; also ClusterSecretStore/NAME, or STORE=NAME,... for several
      --allow-unused          With ExternalSecrets, a reference in the values may stay out of the output
  -o, --output yaml|json

For a chart:
  -f, --values FILE|REF       A value file, or a reference to one; repeatable
      --set NAME=VALUE        Also --set-string, and --set-file NAME=PATH; repeatable
      --release-name NAME
      --kube-version VERSION
      --api-versions LIST
      --resolve before|after  When references in values are resolved (default: before Helm)
      --no-stable             Plain helm template: new random values each time, and no lookup
      --fresh TEMPLATE        A template whose random values follow --revision; repeatable
      --revision TEXT
      --ignore-missing-value-files, --skip-crds, --skip-tests, --skip-schema-validation

Example:
  purser render charts/shop -n shop --set 'db.password=ref+vault://kv/shop#/password'
`;

export async function run(args: string[]): Promise<string> {
  const spelled = args.map((argument) => SPELLINGS.get(argument) ?? argument);
  const {
    values: flags,
    positionals: [path = '.'],
  } = readArguments(spelled, FLAGS, 1);
  const print = oneOf('--output', flags.output, ['yaml', 'json']) === 'json' ? printJson : printYaml;

  const repository = repositoryOf(path, flags['repo-root']);
  const application = applicationOf(flags, path === '-' ? undefined : folderNameIn(repository));
  const type = isFolder(path) ? detectType(path) : 'files';
  const misplaced = Object.keys(CHART_FLAGS).find((flag) => flag in flags);
  if (type !== 'helm' && misplaced)
    throw usageError(`--${misplaced} needs a Helm chart, and ${path} is not a folder with a Chart.yaml`);

  const source: Source =
    path === '-'
      ? await standardInputSource()
      : type === 'helm'
        ? helmSource(flags, repository)
        : type === 'files'
          ? { type, path, recurse: true, otherFiles: 'skip' }
          : { type };
  const context = RenderContext.open(await personalSettings(flags), application, process.env);
  const { manifests, notices } = await render({ source, context, repository });
  printNotices(notices);
  return print(manifests);
}

/** The whole path, so that `a/prod` and `b/prod` do not share their generated values. */
function folderNameIn({ root, directory }: Repository): string {
  return relative(root, directory) || basename(directory);
}

function applicationOf(flags: Flags, folderName: string | undefined): ApplicationIdentity {
  const options = {
    stable: flags['no-stable'] ? false : flags.stable,
    resolve: oneOf('--resolve', flags.resolve, ['before', 'after']),
    onChange: oneOf('--on-change', flags['on-change'], ['none', 'restart']),
    fresh: flags.fresh,
    cluster: flags.cluster,
    newInstall: flags['new-install'],
    refsPath: flags['refs-path'],
    secretsAs: oneOf('--secrets-as', flags['secrets-as'], ['plain', 'external-secret']),
    secretStore: flags['secret-store']?.join(','),
    allowUnused: flags['allow-unused'],
  };
  const { project, namespace, revision, live: isLive } = flags;
  const name = flags.app ?? flags['release-name'] ?? folderName;
  return applicationWith({ project, name, namespace, revision, isLive, options });
}

function repositoryOf(path: string, root: string | undefined): Repository {
  if (!isUnderArgoCd()) return repositoryAround(path, root);
  const checkout = argoCdCheckout(process.env, process.cwd());
  return new Repository(checkout.root, checkout.confine(folderOf(path)), false, checkout.rootHint);
}
