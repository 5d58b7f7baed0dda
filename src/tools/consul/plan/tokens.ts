import { listAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import {
  ANONYMOUS_ACCESSOR,
  ANONYMOUS_POLICY,
  accessorOf,
  descriptionOf,
  isMadeByJob,
  isOurs,
  isUuid,
  policyName,
  secretName,
  secretTitle,
  tokenDescription,
} from '../names.ts';
import type { Observed } from '../observed.ts';
import type { Component, Goal } from '../options.ts';
import { isLocal } from '../policies.ts';
import { conflict, HOW_TO_HAND_OVER } from './foreign.ts';
import { type Finding, notice, put, type Step } from './step.ts';

export function planComponent(goal: Goal, component: Component, observed: Observed, draw: () => string): Finding[] {
  const { stored, token } = observed.components.get(component) ?? {};
  const name = secretName(goal, component);
  const title = secretTitle(goal, name);
  const policy = policyName(goal, component, observed.datacenter);
  const description = tokenDescription(goal, component, observed.datacenter);
  const secret = stored ?? textAt(token, 'SecretID') ?? draw();
  const store = (summary: string): Step[] =>
    stored ? [] : [{ kind: 'secret', summary, secret: { name, values: { token: secret } } }];

  if (!(token && stored) && !isUuid(secret)) {
    return stored
      ? [conflict(`${title} holds no token that Consul knows or could create`, 'Delete it, to get a new one.')]
      : [conflict(`Consul hides the token for ${title}`, 'Run the job with a token that has acl = "write".')];
  }
  if (!token) {
    const body = {
      AccessorID: accessorOf(secret),
      SecretID: secret,
      Description: description,
      Policies: [{ Name: policy }],
      Local: isLocal(component),
    };
    return [...store(`store a new token in ${title}`), put(`create the ${component} token`, 'acl/token', body)];
  }

  const restore = store(`restore ${title} from Consul`);
  if (hasPolicy(token, policy)) return restore;
  if (!isOurs(token)) return [notice(`the token in ${title} lacks the policy ${policy}. ${HOW_TO_HAND_OVER}`)];
  // Whoever else holds a copied token would gain the policy too.
  if (isMadeByJob(token) && descriptionOf(token) !== description) {
    return [notice(`the token in ${title} was made for another use, and is not given the policy ${policy}`)];
  }
  const path = `acl/token/${token.AccessorID}`;
  return [...restore, put(`add policy ${policy} to the ${component} token`, path, withPolicy(token, policy))];
}

/** `token` is undefined before the bootstrap. */
export function planAnonymous(token: ValueMap = {}): Finding[] {
  if (hasPolicy(token, ANONYMOUS_POLICY)) return [];
  const summary = `add policy ${ANONYMOUS_POLICY} to the anonymous token`;
  return [put(summary, `acl/token/${ANONYMOUS_ACCESSOR}`, withPolicy(token, ANONYMOUS_POLICY))];
}

export function hasPolicy(token: ValueMap, name: string): boolean {
  return listAt(token, 'Policies').some((link) => textAt(link, 'Name') === name);
}

/** An update replaces the whole token, so all that it has is sent back, fields of newer releases included. */
export function withPolicy(token: ValueMap, name: string): ValueMap {
  const added = hasPolicy(token, name) ? [] : [{ Name: name }];
  return { ...writable(token), Policies: [...listAt(token, 'Policies'), ...added] };
}

export function writable(object: ValueMap): ValueMap {
  const isComputed = (field: string): boolean => /^(Hash|CreateTime|CreateIndex|ModifyIndex)$/.test(field);
  return Object.fromEntries(Object.entries(object).filter(([field]) => !isComputed(field)));
}
