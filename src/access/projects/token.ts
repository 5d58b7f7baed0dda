import { PurserError } from '../../lib/errors/error.ts';
import type { Status } from '../kubernetes/objects.ts';
import { pathOf, SERVICE_ACCOUNTS } from '../kubernetes/resources.ts';
import type { Cluster } from './clusters.ts';
import { type ServiceAccount, serviceAccountYaml } from './project.ts';

/** The shortest life that the API server grants. */
const LIFETIME_SECONDS = 600;

/** A token of `account`, from the TokenRequest API. Without `audience`, it is for that API server. */
export async function requestToken(cluster: Cluster, account: ServiceAccount, audience?: string): Promise<string> {
  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    spec: { expirationSeconds: LIFETIME_SECONDS, ...(audience && { audiences: [audience] }) },
  };
  const path = `${pathOf(SERVICE_ACCOUNTS, account.namespace, account.name)}/token`;
  const { status, json } = await cluster.client.send('POST', path, request, [403, 404]);
  const token = (json as { status?: { token?: string } } | undefined)?.status?.token;
  if (token) return token;

  const what = `the ServiceAccount ${account.namespace}/${account.name}`;
  if (status === 404) {
    const next = `Add the project to the values of Purser's chart. Without the chart, create it:\n${serviceAccountYaml(account)}`;
    throw new PurserError('identity', `${what} does not exist in the cluster ${cluster.name}`, next);
  }
  // The refusal names the caller, which is who must be given the right.
  const caller = /User "([^"]+)"/.exec((json as Status | undefined)?.message ?? '')?.[1] ?? 'PURSER';
  throw new PurserError(
    'identity',
    `Purser may not request a token for ${what} in the cluster ${cluster.name}`,
    `Add the project to the values of Purser's chart. Without the chart, create the account, and let Purser use it:\n${serviceAccountYaml(account)}\n${tokenGrantYaml(account, caller)}`,
  );
}

/** The grant names one account: without that, Purser could become any in the namespace, Argo CD's own included. */
function tokenGrantYaml({ namespace, name }: ServiceAccount, caller: string): string {
  const head = (kind: string): string[] => [
    '---',
    'apiVersion: rbac.authorization.k8s.io/v1',
    `kind: ${kind}`,
    `metadata: { name: ${name}-token, namespace: ${namespace} }`,
  ];
  const lines = [
    ...head('Role'),
    `rules: [{ apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [${name}], verbs: [create] }]`,
    ...head('RoleBinding'),
    `roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: ${name}-token }`,
    `subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: User, name: ${JSON.stringify(caller)} }]`,
  ];
  return lines.map((line) => `    ${line}`).join('\n');
}
