import { mayHaveSecrets } from '../../access/projects/policy.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { argoCdCheckout } from '../../argocd/checkout.ts';
import { applicationFromArgoCd } from '../../argocd/identity.ts';
import { PARCEL_VARIABLE, type ParcelFile, unpack } from '../../argocd/parcel.ts';
import { handoverFormat, type PluginParameters, parseParameters } from '../../argocd/plugin-parameters.ts';
import { detectType } from '../../argocd/renderer.ts';
import type { Environment } from '../../lib/process/run.ts';
import { RenderContext } from '../../render/context.ts';
import { type RenderResult, render } from '../../render/pipeline.ts';
import { optionsIn, sourceOf } from '../../render/plugin-source.ts';
import { DEFAULT_STORE_TYPE } from '../../stores/registry.ts';
import { sealManifests } from '../sealing/secrets.ts';

/** An Application that comes from argocd-vault-plugin may still set variables like these in `plugin.env`. */
const IGNORED_VARIABLE = new RegExp(`^ARGOCD_ENV_(AVP_|HELM_|${DEFAULT_STORE_TYPE.avp?.variablePrefix})`);

/** Renders the application that Argo CD's plugin server describes in `env`. */
export async function generate(settings: Settings, env: Environment, cwd: string): Promise<RenderResult> {
  const repository = argoCdCheckout(env, cwd);
  const format = handoverFormat(env.ARGOCD_APP_PARAMETERS);
  // `.argocd-source.yaml` can replace the parameters. The chart must not then render without its values, and unsealed.
  const isHandedOver = format !== undefined || `ARGOCD_ENV_${PARCEL_VARIABLE}0` in env;
  const parcel = isHandedOver ? unpack(format, env) : undefined;
  const type = parcel ? 'helm' : detectType(cwd);
  const parameters: PluginParameters<ParcelFile> = parcel
    ? { ...parcel.helm, ...parcel.options }
    : parseParameters(env.ARGOCD_APP_PARAMETERS, type);
  const options = optionsIn(parameters);

  const application = applicationFromArgoCd(env);
  const context = RenderContext.open(
    settings,
    { ...application, namespace: application.namespace ?? parameters.namespace, options },
    env,
  );
  const source = await sourceOf(type, parameters, env, repository);
  const rendered = await render({ source, context, repository });
  // Uploads and the hydrator get no secret, and nothing that would have to be opened.
  if ((parcel || settings.gateway?.seal) && mayHaveSecrets(application))
    await sealManifests(rendered.manifests, context);

  const ignored = Object.keys(env).filter((name) => IGNORED_VARIABLE.test(name));
  if (ignored.length > 0)
    rendered.notices.push(
      `plugin.env has no effect on this plugin: ${ignored.join(', ').replaceAll('ARGOCD_ENV_', '')}`,
    );
  return rendered;
}
