// Whether Vault has the role that a project logs in as, and admits the project's account to it.

import { matchesPattern } from '../../../access/projects/policy.ts';
import { type ServiceAccount, userNameOf } from '../../../access/projects/project.ts';
import type { VaultAuth } from '../../../access/settings/schema.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { listAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { normalizePath } from '../../../stores/vault/api.ts';
import type { Fix } from '../finding.ts';
import { storeNameOf } from './needs.ts';
import { accountName, type Scene } from './scene.ts';
import type { Project } from './uses.ts';
import { askAboutRole, HOW_TO_READ_ROLES } from './vault-access.ts';

type RoleAuth = Extract<VaultAuth, { role: string }>;

/** One project's login to one store. */
interface Login {
  storeName: string;
  auth: RoleAuth;
  /** Of the role. */
  path: string;
  account: ServiceAccount;
  /** Undefined for the pod's own token, whose audience is the cluster's. */
  audience: string | undefined;
}

export async function checkVaultRoles(project: Project, scene: Scene): Promise<void> {
  const { settings, uses, accounts, about } = project;
  const referred = uses.flatMap(({ references }) => references.map((reference) => storeNameOf(reference, settings)));
  // A source that shows no reference has them in Git, if anywhere, and they may be to any store.
  const mayReferToAny = uses.length === 0 || uses.some(({ references }) => references.length === 0);

  for (const [storeName, store] of Object.entries(settings.stores ?? {})) {
    const isReferred = referred.includes(storeName);
    if (!('address' in store && store.auth && 'role' in store.auth) || !(isReferred || mayReferToAny)) continue;
    const { auth } = store;
    const mount = `auth/${normalizePath(auth.mount ?? auth.method).replace(/^auth\//, '')}`;
    const path = `${mount}/role/${auth.role}`;
    const audience = settings.tenancy?.mode === 'projects' ? (auth.audience ?? 'vault') : undefined;
    const login = { storeName, auth, path, audience, account: accounts[0] as ServiceAccount };

    const answer = await askAboutRole(store, mount, auth.role, scene);
    if ('role' in answer) checkBinding(answer.role, login, project, scene);
    else if ('unread' in answer) {
      scene.notebook.notChecked(`the role ${path} of the store ${storeName}`, answer.unread, HOW_TO_READ_ROLES, about);
    } else {
      scene.notebook.note('vault-role-missing', about, {
        message: `the store ${storeName} has no role ${path}${isReferred ? '' : ', which a reference in Git would need'}`,
        severity: isReferred ? 'error' : 'warning',
        fix: fixFor(login, { token_policies: [project.name], token_ttl: '1h' }),
      });
    }
  }
}

function checkBinding(role: ValueMap, login: Login, { about }: Project, { notebook }: Scene): void {
  const { auth, path, account, audience } = login;
  if (auth.tokenFile !== undefined) {
    notebook.notChecked(`whom ${path} admits`, 'the login uses a token from a file', 'Compare the two.', about);
    return;
  }
  const faults = [...(auth.method === 'jwt' ? jwtFaults : kubernetesFaults)(role, login)];
  if (faults.length > 0) {
    notebook.note('vault-role-misbound', about, { message: `${path} ${faults.join(', and ')}`, fix: fixFor(login) });
  } else if (audience && listAt(role, 'bound_service_account_names').includes('*')) {
    const message = `${path} admits accounts of any name, and not only ${accountName(account)}`;
    notebook.note('vault-role-misbound', about, { message, fix: fixFor(login), severity: 'warning' });
  } else if (auth.method === 'kubernetes' && !admits(role, 'namespaces', account.namespace)) {
    const next = `Make sure that ${account.namespace} has those labels.`;
    notebook.notChecked(`which namespaces ${path} admits`, 'it selects them by label', next, about);
  }
}

function admits(role: ValueMap, part: 'names' | 'namespaces', name: string): boolean {
  return listAt(role, `bound_service_account_${part}`).some((pattern) => matchesPattern(String(pattern), name));
}

function* kubernetesFaults(role: ValueMap, { account, audience }: Login): Generator<string> {
  if (!admits(role, 'names', account.name)) yield `does not admit the account ${account.name}`;
  if (!admits(role, 'namespaces', account.namespace) && !textAt(role, 'bound_service_account_namespace_selector')) {
    yield `does not admit the namespace ${account.namespace}`;
  }
  const wanted = textAt(role, 'audience');
  if (wanted && audience && wanted !== audience) yield `wants the audience ${wanted}, not ${audience}`;
}

function* jwtFaults(role: ValueMap, { account, audience }: Login): Generator<string> {
  if (textAt(role, 'role_type') !== 'jwt') yield 'is not of the role_type jwt';
  const subject = textAt(role, 'bound_subject');
  if (subject && subject !== userNameOf(account)) yield `does not admit the subject ${userNameOf(account)}`;
  if (audience && !listAt(role, 'bound_audiences').includes(audience)) yield `does not admit the audience ${audience}`;
}

function fixFor({ storeName, auth, path, account, audience }: Login, more: ValueMap = {}): Fix {
  const binding: ValueMap =
    auth.method === 'jwt'
      ? {
          role_type: 'jwt',
          user_claim: 'sub',
          bound_subject: userNameOf(account),
          ...(audience && { bound_audiences: [audience] }),
        }
      : {
          bound_service_account_names: [account.name],
          bound_service_account_namespaces: [account.namespace],
          ...(audience && { audience }),
        };
  return {
    text: `Set these fields with \`vault write ${path}\`, or correct the store's login (in Purser's chart, settings.stores.${storeName}.auth).`,
    yaml: formatYaml({ ...binding, ...more }),
  };
}
