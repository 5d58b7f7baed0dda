// Argo CD expands `$NAME` in parameters and variables. A reference is read before that, so the gateway does it first.

import { buildVariable, buildVariables } from '../../../argocd/build-variables.ts';
import type { ApplicationIdentity } from '../../../argocd/identity.ts';
import { SOURCE } from '../../../argocd/protocol.ts';
import type { Environment } from '../../../lib/process/run.ts';
import type { Message } from '../../grpc/message.ts';

/** The repository's URL, which the request has apart from the source, is left to the repo-server. */
export function variablesOf(application: ApplicationIdentity, source: Message): Environment {
  const [path, targetRevision] = [source.text(SOURCE.path), source.text(SOURCE.targetRevision)];
  return { ...buildVariables(application, { path, targetRevision }), ARGOCD_APP_SOURCE_REPO_URL: undefined };
}

/** Leaves `$$` and all other variables to the repo-server. */
export function expandVariables(text: string, variables: Environment): string {
  return text.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (match, braced?: string, bare?: string) => {
    const value = buildVariable(braced ?? bare ?? '', variables);
    return value === undefined ? match : escapeDollars(value);
  });
}

export function escapeDollars(text: string): string {
  return text.split('$').join('$$');
}
