import { PurserError } from '../errors/error.ts';
import { pathOf } from '../kubernetes/client.ts';
import { textAt } from '../yaml/value.ts';
import type { Cluster } from './clusters.ts';
import { type ServiceAccount, serviceAccountYaml } from './project.ts';

/** The shortest life that the API server grants. */
const LIFETIME_SECONDS = 600;

/** A token of `account`, from the TokenRequest API. Without `audience`, it is for that API server. */
export async function requestToken(cluster: Cluster, account: ServiceAccount, audience?: string): Promise<string> {
  const accounts = { apiVersion: 'v1', plural: 'serviceaccounts', namespaced: true };
  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    spec: { expirationSeconds: LIFETIME_SECONDS, ...(audience && { audiences: [audience] }) },
  };
  const path = `${pathOf(accounts, account.namespace, account.name)}/token`;
  const { status, json } = await cluster.client.send('POST', path, request, [403, 404]);
  const token = textAt(json, 'status', 'token');
  if (token) return token;

  const name = `${account.namespace}/${account.name}`;
  const problem =
    status === 403
      ? `Purser may not request a token for the ServiceAccount ${name}`
      : `the ServiceAccount ${name} does not exist`;
  throw new PurserError(
    'identity',
    `${problem} in the cluster ${cluster.name}`,
    `Create it, and let Purser create serviceaccounts/token for it (docs/security.md):\n${serviceAccountYaml(account)}`,
  );
}
