import { PROJECT_VARIABLE } from '../../argocd/parcel.ts';
import type { RenderContext } from '../../render/context.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { secretsOf } from '../../syntax/manifests/secret.ts';
import { currentKey } from '../sealing/key.ts';
import { sealSecret } from '../sealing/secrets.ts';

/** Seals the data of every Secret, for the gateway to open. */
export async function sealManifests(manifests: readonly Manifest[], context: RenderContext): Promise<void> {
  const secrets = secretsOf(manifests);
  if (secrets.length === 0) return;
  const key = await currentKey(context);
  const { project, name = '' } = context.application;
  // Before version 3.0, Argo CD tells only the gateway the project.
  const owner = { project: project ?? context.env[`ARGOCD_ENV_${PROJECT_VARIABLE}`] ?? '', application: name };
  for (const { manifest, secret } of secrets) {
    sealSecret(secret, owner, key);
    manifest.markEdited();
  }
}
