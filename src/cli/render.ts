import { statSync } from 'node:fs';
import { basename, dirname, relative, resolve } from 'node:path';
import { Failures } from '../errors/error.ts';
import { isInside, Repository, readInput } from '../files/repository.ts';
import { printJson, printYaml } from '../manifests/print.ts';
import { render } from '../render/pipeline.ts';
import { isReference, missingFile } from '../sources/helm/value-files.ts';
import { detectType, type HelmSource, parseKubeVersion, type Source, type ValueFile } from '../sources/source.ts';
import { type Application, applicationFromArgoCd, splitName } from '../tenancy/application.ts';
import { argoCdCheckout } from '../tenancy/checkout.ts';
import { Tenant } from '../tenancy/tenant.ts';
import {
  emptyInput,
  oneOf,
  personalSettings,
  printNotices,
  readArguments,
  readStandardInput,
  usageError,
} from './command.ts';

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

const CHART_FLAGS = {
  values: { type: 'string', short: 'f', multiple: true },
  set: { type: 'string', multiple: true },
  'set-string': { type: 'string', multiple: true },
  'set-file': { type: 'string', multiple: true },
} as const;

const FLAGS = {
  ...CHART_FLAGS,
  namespace: { type: 'string', short: 'n' },
  app: { type: 'string' },
  project: { type: 'string' },
  config: { type: 'string' },
  'state-dir': { type: 'string' },
  'on-change': { type: 'string' },
  live: { type: 'boolean' },
  cluster: { type: 'string' },
  'new-install': { type: 'boolean' },
  'repo-root': { type: 'string' },
  'refs-path': { type: 'string' },
  'secrets-as': { type: 'string' },
  'secret-store': { type: 'string', multiple: true },
  'allow-unused': { type: 'boolean' },
  output: { type: 'string', short: 'o' },
  'release-name': { type: 'string' },
  'kube-version': { type: 'string' },
  'api-versions': { type: 'string', multiple: true },
  resolve: { type: 'string' },
  stable: { type: 'boolean' },
  'no-stable': { type: 'boolean' },
  fresh: { type: 'string', multiple: true },
  revision: { type: 'string' },
  'ignore-missing-value-files': { type: 'boolean' },
  'skip-crds': { type: 'boolean' },
  'skip-tests': { type: 'boolean' },
  'skip-schema-validation': { type: 'boolean' },
} as const;

const SPELLINGS = new Map([
  ['--stable=false', '--no-stable'],
  ['--stable=true', '--stable'],
]);

type Flags = ReturnType<typeof readArguments<typeof FLAGS>>['values'];

export async function run(args: string[]): Promise<string> {
  const spelled = args.map((argument) => SPELLINGS.get(argument) ?? argument);
  const {
    values: flags,
    positionals: [path = '.'],
  } = readArguments(spelled, FLAGS, 1);
  const print = oneOf('--output', flags.output, ['yaml', 'json']) === 'json' ? printJson : printYaml;

  const isFolder = path !== '-' && statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const directory = resolve(isFolder ? path : dirname(path));
  const repository = repositoryOf(flags, directory);
  const application = applicationOf(flags, path === '-' ? undefined : folderNameIn(repository));
  const type = isFolder ? detectType(directory) : 'files';
  const misplaced = Object.keys(CHART_FLAGS).find((flag) => flag in flags);
  if (type !== 'helm' && misplaced)
    throw usageError(`--${misplaced} needs a Helm chart, and ${path} is not a folder with a Chart.yaml`);

  const source: Source =
    path === '-'
      ? await standardInput()
      : type === 'helm'
        ? helmSource(flags, repository)
        : type === 'files'
          ? { type, path, recurse: true, otherFiles: 'skip' }
          : { type };
  const tenant = new Tenant(await personalSettings(flags), application, process.env);
  const { manifests, notices } = await render({ source, tenant, repository });
  printNotices(notices);
  return print(manifests);
}

/** The whole path, so that `a/prod` and `b/prod` do not share their generated values. */
function folderNameIn({ root, directory }: Repository): string {
  return relative(root, directory) || basename(directory);
}

/** Inside a plugin of the operator's own making, what Argo CD says cannot be overridden by a flag. */
function applicationOf(flags: Flags, folderName: string | undefined): Application {
  const fromArgoCd = applicationFromArgoCd(process.env);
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
  return {
    project: fromArgoCd.project ?? flags.project,
    name: fromArgoCd.name ?? flags.app ?? flags['release-name'] ?? folderName,
    namespace: flags.namespace ?? fromArgoCd.namespace,
    revision: flags.revision ?? fromArgoCd.revision,
    caller: fromArgoCd.name ? fromArgoCd.caller : 'person',
    isLive: flags.live,
    options,
  };
}

function repositoryOf(flags: Flags, directory: string): Repository {
  if (process.env.ARGOCD_APP_NAME) {
    const checkout = argoCdCheckout(process.env, process.cwd());
    return new Repository(checkout.root, checkout.confine(directory), false, checkout.rootHint);
  }
  return flags['repo-root'] === undefined
    ? Repository.around(directory)
    : new Repository(flags['repo-root'], directory);
}

async function standardInput(): Promise<Source> {
  const content = await readStandardInput();
  if (content.length === 0) throw emptyInput();
  return { type: 'stream', name: 'the standard input', content };
}

function helmSource(flags: Flags, repository: Repository): HelmSource {
  const failures = new Failures();
  // A person may name any file of theirs, but a link inside the repository is the repository's doing.
  const read = (name: string, mayBeMissing = false): Buffer | undefined =>
    failures.attempt(() => {
      const isTrusted = !process.env.ARGOCD_APP_NAME && !isInside(repository.root, resolve(name));
      const content = readInput(isTrusted ? name : repository.confine(resolve(name), name), name);
      if (!content && !mayBeMissing) throw missingFile(name);
      return content;
    });
  const valueFile = (name: string): ValueFile[] => {
    if (isReference(name)) return [{ reference: name }];
    const content = read(name, flags['ignore-missing-value-files']);
    return content ? [{ name, content }] : [];
  };

  const source: HelmSource = {
    type: 'helm',
    releaseName: flags['release-name'] ?? splitName(process.env.ARGOCD_APP_NAME || flags.app || 'release-name').name,
    namespace: flags.namespace ?? process.env.ARGOCD_APP_NAMESPACE,
    kubeVersion: parseKubeVersion(flags['kube-version']),
    apiVersions: (flags['api-versions'] ?? []).flatMap((list) => list.split(',')).filter(Boolean),
    valueFiles: (flags.values ?? []).flatMap(valueFile),
    parameters: [
      ...assignments(flags.set).map((assignment) => ({ ...assignment, forceString: false })),
      ...assignments(flags['set-string']).map((assignment) => ({ ...assignment, forceString: true })),
    ],
    fileParameters: assignments(flags['set-file']).map(({ name, value }) => ({
      name,
      content: read(value) ?? Buffer.alloc(0),
    })),
    skipCrds: flags['skip-crds'] ?? false,
    skipTests: flags['skip-tests'] ?? false,
    skipSchemaValidation: flags['skip-schema-validation'] ?? false,
  };
  failures.throwIfAny();
  return source;
}

/** `a=1,b={x,y}` is two assignments, as in Helm. A comma that no `NAME=` follows is text. */
function assignments(flags: readonly string[] = []): { name: string; value: string }[] {
  return flags.flatMap((flag) => {
    const assignment = /((?:\\.|[^\\=])+)=(\{.*?\}|.*?)(?:$|(?<!\\),(?=(?:\\.|[\w./[\]-])+=))/gsy;
    const matches = [...flag.matchAll(assignment)];
    if (matches.length === 0) throw usageError('--set, --set-string and --set-file take NAME=VALUE');
    return matches.map(([, name = '', value = '']) => ({ name, value }));
  });
}
