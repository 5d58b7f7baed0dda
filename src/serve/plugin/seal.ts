import type { Tenant } from '../../access/projects/tenant.ts';
import { PROJECT_VARIABLE } from '../../argocd/handover-variables.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { secretsOf } from '../../syntax/manifests/secret.ts';
import { currentKey } from '../sealing/key.ts';
import { sealSecret } from '../sealing/secrets.ts';

/** Seals the data of every Secret, for the gateway to open. */
export async function sealManifests(manifests: readonly Manifest[], tenant: Tenant): Promise<void> {
  const secrets = secretsOf(manifests);
  if (secrets.length === 0) return;
  const key = await currentKey(tenant);
  const { project, name = '' } = tenant.application;
  // Before version 3.0, Argo CD tells only the gateway the project.
  const owner = { project: project ?? tenant.env[`ARGOCD_ENV_${PROJECT_VARIABLE}`] ?? '', application: name };
  for (const { manifest, secret } of secrets) {
    sealSecret(secret, owner, key);
    manifest.markEdited();
  }
}
