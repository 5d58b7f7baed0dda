import { PurserError } from '../../../lib/errors/error.ts';
import { mapAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { authMethodName, byAge, descriptionOf, isOurs, MARK, reviewerName, secretTitle } from '../names.ts';
import type { Observed } from '../observed.ts';
import type { Goal } from '../options.ts';
import { conflict, HOW_TO_HAND_OVER, isFromConsulK8s } from './foreign.ts';
import { type Finding, notice, put, type Step } from './step.ts';
import { writable } from './tokens.ts';

const FIELD_NAMES = { Host: 'host', CACert: 'CA', ServiceAccountJWT: "reviewer's token" };
const OPEN_TO_ALL = '-acl-binding-rule-selector is empty or absent, which opens the login to every account';
type Config = Record<keyof typeof FIELD_NAMES, string>;

export function planAuthMethod(goal: Goal, { reviewer, authMethod, bindingRules }: Observed): Finding[] {
  if (!goal.authMethod || !reviewer) return [];
  const name = authMethodName(goal);
  if (authMethod && (authMethod.Type !== 'kubernetes' || !(isOurs(authMethod) || isFromConsulK8s(authMethod)))) {
    return [conflict(`auth method ${name} exists, and Purser did not create it`)];
  }
  if (reviewer.state !== 'ready') return awaitReviewer(goal, reviewer.state === 'no-secret');

  const { host, caCert = reviewer.caCert, selector } = goal.authMethod;
  if (!caCert) return [conflict("the reviewer's Secret has no ca.crt", 'Pass -inject-auth-method-ca-cert.')];
  const config = { Host: host, CACert: caCert, ServiceAccountJWT: reviewer.jwt };
  return [...planMethod(name, config, authMethod), ...planRule(name, selector, bindingRules)];
}

/** Since 1.24, Kubernetes makes a lasting token only for a Secret that asks for one. */
function awaitReviewer(goal: Goal, needsSecret: boolean): Finding[] {
  const name = reviewerName(goal);
  const summary = `create ${secretTitle(goal, name)}, for Kubernetes to put the reviewer's token in`;
  const failure = new PurserError(
    'unavailable',
    `auth method ${authMethodName(goal)} and its binding rule need a token in ${secretTitle(goal, name)}`,
    'Check that its type is kubernetes.io/service-account-token, and that the controller manager runs.',
  );
  const create: Step = { kind: 'secret', summary, secret: { name, values: {}, serviceAccount: name } };
  return [...(needsSecret ? [create] : []), { kind: 'wait', failure }];
}

function planMethod(name: string, config: Config, existing: ValueMap | undefined): Finding[] {
  if (!existing) {
    const body = { Name: name, Type: 'kubernetes', Description: `Kubernetes logins ${MARK}`, Config: config };
    return [put(`create auth method ${name} for ${config.Host}`, 'acl/auth-method', body)];
  }
  const changed = (Object.keys(FIELD_NAMES) as (keyof Config)[]).filter(
    (field) => textAt(existing, 'Config', field)?.trim() !== config[field].trim(),
  );
  if (changed.length === 0) return [];
  const what = changed.map((field) => FIELD_NAMES[field]).join(' and ');
  const former = textAt(existing, 'Config', 'Host')?.replace(/[^/]*@/, '');
  const hosts = changed.includes('Host') ? `: from ${former} to ${config.Host}` : '';
  if (isOurs(existing)) {
    const body = { ...writable(existing), Config: { ...mapAt(existing, 'Config'), ...config } };
    return [put(`update the ${what} of auth method ${name}${hosts}`, `acl/auth-method/${name}`, body)];
  }
  const message = `auth method ${name} is from consul-k8s, and has another ${what}`;
  // An account can have several valid tokens, and no flag asks for one of them.
  return [changed.join() === 'ServiceAccountJWT' ? notice(`${message}. ${HOW_TO_HAND_OVER}`) : conflict(message)];
}

function planRule(method: string, selector: string, rules: readonly ValueMap[]): Finding[] {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Consul fills it in
  const wanted = { AuthMethod: method, BindType: 'service', BindName: '${serviceaccount.name}', Selector: selector };
  const isWanted = (rule: ValueMap): boolean =>
    Object.entries(wanted).every(([field, value]) => (rule[field] ?? '') === value);
  const title = `the binding rule of auth method ${method}`;

  // Rules add up: beside a rule with another selector, the wanted one would not restrict anything.
  const foreign = rules.filter((rule) => !isOurs(rule));
  if (foreign.some((rule) => isFromConsulK8s(rule) && rule.BindName === wanted.BindName && !isWanted(rule))) {
    return [conflict(`${title} is from consul-k8s, and has another selector`)];
  }

  // Consul picks a rule's id, so racing jobs make one each. All agree to keep the oldest.
  const [kept, ...duplicates] = byAge(rules.filter(isOurs));
  if (!kept) {
    const body = { ...wanted, Description: `Service identities ${MARK}` };
    return foreign.some(isWanted)
      ? []
      : [put(`create ${title}, for ${accountsOf(selector)}`, 'acl/binding-rule', body)];
  }
  const former = textAt(kept, 'Selector') ?? '';
  const change = former === selector ? '' : `: from ${accountsOf(former)} to ${accountsOf(selector)}`;
  const update: Step = {
    ...put(`update ${title}${change}`, `acl/binding-rule/${kept.ID}`, { ...wanted, Description: descriptionOf(kept) }),
    notice: former && !selector ? OPEN_TO_ALL : undefined,
  };
  const remove = ({ ID }: ValueMap): Step => ({
    kind: 'consul',
    summary: `delete ${ID}, a duplicate of ${title}`,
    method: 'DELETE',
    path: `acl/binding-rule/${ID}`,
  });
  return [...(isWanted(kept) ? [] : [update]), ...duplicates.map(remove)];
}

function accountsOf(selector: string): string {
  return selector ? `accounts with ${selector.replace(/\s+/g, ' ')}` : 'every account';
}
