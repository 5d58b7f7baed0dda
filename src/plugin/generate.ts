import { optionsSchema, type Settings } from '../config/schema.ts';
import { validate } from '../config/validate.ts';
import { PurserError } from '../errors/error.ts';
import type { Repository } from '../files/repository.ts';
import type { Parcel, ParcelFile } from '../handover/parcel.ts';
import { PARCEL_VARIABLE } from '../handover/variables.ts';
import type { Environment } from '../process/run.ts';
import { type Rendered, render } from '../render/pipeline.ts';
import { missingFile, readRepositoryFile, readValueFiles } from '../sources/helm/value-files.ts';
import { detectType, type HelmSource, parseKubeVersion, type Source } from '../sources/source.ts';
import { applicationFromArgoCd, mayHaveSecrets, splitName } from '../tenancy/application.ts';
import { argoCdCheckout } from '../tenancy/checkout.ts';
import { Tenant } from '../tenancy/tenant.ts';
import { handoverFormat, type Parameters, parseParameters } from './parameters.ts';

/** What Argo CD expands in a native source's parameters and value files. */
const BUILD_VARIABLE =
  /^ARGOCD_APP_(NAME|NAMESPACE|PROJECT_NAME|REVISION(_SHORT(_8)?)?|SOURCE_(REPO_URL|PATH|TARGET_REVISION))$/;
/** What Go's `os.Expand` takes for a variable. */
const VARIABLE = /\$(?:\{([^}]*)\}|\{|([*#$@!?\d-]|\w+))/g;

/** From the gateway, a file may come with its content. */
type Given = Omit<Parameters, 'valueFiles' | 'fileParameters'> &
  Partial<Pick<Parcel['helm'], 'valueFiles' | 'fileParameters'>>;

/** Renders the application that Argo CD's plugin server describes in `env`. */
export async function generate(settings: Settings, env: Environment, cwd: string): Promise<Rendered> {
  const repository = argoCdCheckout(env, cwd);
  const format = handoverFormat(env.ARGOCD_APP_PARAMETERS);
  // `.argocd-source.yaml` can replace the parameters. The chart must not then render without its values, and unsealed.
  const isHandedOver = format !== undefined || `ARGOCD_ENV_${PARCEL_VARIABLE}0` in env;
  const parcel = isHandedOver ? (await import('../handover/parcel.ts')).unpack(format, env) : undefined;
  const type = parcel ? 'helm' : detectType(cwd);
  const parameters: Given = parcel
    ? { ...parcel.helm, ...parcel.options }
    : parseParameters(env.ARGOCD_APP_PARAMETERS, type);
  const { recurse = true, include, exclude } = parameters;
  const options = validate(
    optionsSchema,
    Object.fromEntries(Object.entries(parameters).filter(([name]) => name in optionsSchema.shape)),
    { code: 'input', where: 'the plugin parameters', manual: 'docs/plugin.md' },
  );

  const application = applicationFromArgoCd(env);
  const tenant = new Tenant(
    settings,
    { ...application, namespace: application.namespace ?? parameters.namespace, options },
    env,
  );
  const source: Source =
    type === 'helm'
      ? await helmSource(parameters, env, repository)
      : type === 'files'
        ? { type, path: cwd, recurse, include, exclude, otherFiles: 'skip' }
        : { type };
  const rendered = await render({ source, tenant, repository });
  // Uploads and the hydrator get no secret, and nothing that would have to be opened.
  if ((parcel || settings.gateway?.seal) && mayHaveSecrets(application))
    await (await import('./seal.ts')).sealManifests(rendered.manifests, tenant);

  const ignored = Object.keys(env).filter((name) => /^ARGOCD_ENV_(AVP_|VAULT_|HELM_)/.test(name));
  if (ignored.length > 0)
    rendered.notices.push(
      `plugin.env has no effect on this plugin: ${ignored.join(', ').replaceAll('ARGOCD_ENV_', '')}`,
    );
  return rendered;
}

async function helmSource(parameters: Given, env: Environment, repository: Repository): Promise<HelmSource> {
  const expand = (text: string): string =>
    text.replace(VARIABLE, (_match, braced?: string, bare?: string) => {
      const name = braced ?? bare ?? '';
      return name === '$' ? '$' : (BUILD_VARIABLE.test(name) && env[name]) || '';
    });
  const toPath = (entry: string): string => {
    const [, name] = /^\$(\w+)\//.exec(entry) ?? [];
    if (name === undefined || BUILD_VARIABLE.test(name)) return expand(entry);
    const message = `${entry} is in another source, and Argo CD does not hand those to a plugin`;
    throw new PurserError(
      'input',
      message,
      'Keep the file beside the chart, or use a native source with purser.stable: see docs/gateway.md.',
    );
  };
  const assignments = (map: Record<string, string> = {}, forceString: boolean): HelmSource['parameters'] =>
    Object.entries(map).map(([name, value]) => ({ name, value: expand(value), forceString }));
  const readParameter = ([name, path]: [string, ParcelFile]): { name: string; content: Buffer } => {
    if (typeof path !== 'string') return { ...unpacked(path), name };
    const content = readRepositoryFile(repository, toPath(path));
    if (!content) throw missingFile(path);
    return { name, content };
  };

  return {
    type: 'helm',
    releaseName: parameters.releaseName ?? splitName(env.ARGOCD_APP_NAME || 'release-name').name,
    namespace: parameters.namespace ?? env.ARGOCD_APP_NAMESPACE,
    kubeVersion: parseKubeVersion(parameters.kubeVersion ?? env.KUBE_VERSION),
    apiVersions: parameters.apiVersions?.length
      ? parameters.apiVersions
      : (env.KUBE_API_VERSIONS ?? '').split(',').filter(Boolean),
    valueFiles: await readValueFiles(
      (parameters.valueFiles ?? []).map((entry) => (typeof entry === 'string' ? toPath(entry) : unpacked(entry))),
      repository,
      parameters.ignoreMissingValueFiles ?? false,
    ),
    values: parameters.valuesObject ?? parameters.values,
    parameters: [...assignments(parameters.parameters, false), ...assignments(parameters.stringParameters, true)],
    fileParameters: Object.entries(parameters.fileParameters ?? {}).map(readParameter),
    skipCrds: parameters.skipCrds ?? false,
    skipTests: parameters.skipTests ?? false,
    skipSchemaValidation: parameters.skipSchemaValidation ?? false,
  };
}

function unpacked({ name, content }: Exclude<ParcelFile, string>): { name: string; content: Buffer } {
  return { name, content: Buffer.from(content, 'base64') };
}
