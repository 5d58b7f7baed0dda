// Whether Vault has the role that a project logs in as, and admits the project's account to it.
import type { VaultAuth, VaultSettings } from '../../config/schema.ts';
import { normalizePath } from '../../stores/vault/api.ts';
import { matchesPattern } from '../../tenancy/policy.ts';
import type { ServiceAccount } from '../../tenancy/project.ts';
import { formatYaml } from '../../yaml/format.ts';
import { listAt, textAt, type ValueMap } from '../../yaml/value.ts';
import type { Fix } from '../finding.ts';
import { storeNameOf } from './needs.ts';
import { accountName, type Scene } from './scene.ts';
import type { Project } from './uses.ts';
import { askAboutRole, HOW_TO_READ_ROLES } from './vault-access.ts';

type RoleAuth = Extract<VaultAuth, { role: string }>;

interface Login {
  auth: RoleAuth;
  account: ServiceAccount;
  /** Undefined for the pod's own token, whose audience is the cluster's. */
  audience: string | undefined;
}

export async function checkVaultRoles(project: Project, scene: Scene): Promise<void> {
  for (const [name, store] of Object.entries(project.settings.stores ?? {})) {
    if (!('address' in store) || !store.auth || !('role' in store.auth)) continue;
    const { auth } = store;
    await scene.notebook.attempt(`the Vault role ${auth.role}`, () => checkRole(name, store, auth, project, scene));
  }
}

async function checkRole(name: string, store: VaultSettings, auth: RoleAuth, project: Project, scene: Scene) {
  const { notebook } = scene;
  const { settings, uses, about } = project;
  const isReferred = uses.some(({ references }) =>
    references.some((reference) => storeNameOf(reference, settings) === name),
  );
  // An Application that shows no reference has them in Git, if anywhere, and they may be to any store.
  if (!isReferred && uses.every(({ references }) => references.length > 0)) return;

  const mount = `auth/${normalizePath(auth.mount ?? auth.method).replace(/^auth\//, '')}`;
  const path = `${mount}/role/${auth.role}`;
  const audience = settings.tenancy?.mode === 'projects' ? (auth.audience ?? 'vault') : undefined;
  const login = { auth, account: project.accounts[0] as ServiceAccount, audience };
  const answer = await askAboutRole(store, mount, auth.role, scene);

  if ('unread' in answer) {
    notebook.notChecked(`the Vault role ${path} of the store ${name}`, answer.unread, HOW_TO_READ_ROLES, about);
  } else if ('isMissing' in answer) {
    notebook.note('vault-role-missing', about, {
      message: `the store ${name} has no role ${path}${isReferred ? '' : ', which any reference to it in Git needs'}`,
      severity: isReferred ? 'error' : 'warning',
      fix: fixFor(path, login, { token_policies: [project.name], token_ttl: '1h' }, name),
    });
  } else if (auth.tokenFile !== undefined) {
    notebook.notChecked(`whom ${path} admits`, 'the login uses a token from a file', 'Compare the two.', about);
  } else {
    const faults = [...(auth.method === 'jwt' ? jwtFaults : kubernetesFaults)(answer.role, login)];
    const fix = fixFor(path, login, {}, name);
    if (faults.length > 0)
      notebook.note('vault-role-misbound', about, { message: `${path} ${faults.join(', and ')}`, fix });
    else if (audience && listAt(answer.role, 'bound_service_account_names').includes('*')) {
      const message = `${path} admits accounts of any name, and not only ${accountName(login.account)}`;
      notebook.note('vault-role-misbound', about, { message, fix, severity: 'warning' });
    }
    if (
      textAt(answer.role, 'bound_service_account_namespace_selector') &&
      !admits(answer.role, 'namespaces', login.account.namespace)
    ) {
      const next = `Make sure that ${login.account.namespace} has those labels.`;
      notebook.notChecked(`which namespaces ${path} admits`, 'it selects them by label', next, about);
    }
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
  if (subject && subject !== subjectOf(account)) yield `does not admit the subject ${subjectOf(account)}`;
  if (audience && !listAt(role, 'bound_audiences').includes(audience)) yield `does not admit the audience ${audience}`;
}

function subjectOf({ namespace, name }: ServiceAccount): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

function fixFor(path: string, { auth, account, audience }: Login, more: ValueMap, store: string): Fix {
  const binding: ValueMap =
    auth.method === 'jwt'
      ? {
          role_type: 'jwt',
          user_claim: 'sub',
          bound_subject: subjectOf(account),
          ...(audience && { bound_audiences: [audience] }),
        }
      : {
          bound_service_account_names: [account.name],
          bound_service_account_namespaces: [account.namespace],
          ...(audience && { audience }),
        };
  return {
    text: `Set these fields with \`vault write ${path}\`, or correct the store's login (in Purser's chart, settings.stores.${store}.auth).`,
    yaml: formatYaml({ ...binding, ...more }),
  };
}
