// Argo CD expands `$NAME` in parameters and variables. A reference is read before that, so the gateway does it first.
import type { ApplicationIdentity } from '../../../argocd/identity.ts';
import { SOURCE } from '../../../argocd/protocol.ts';
import type { Message } from '../../grpc/message.ts';

export type Variables = ReadonlyMap<string, string>;

/** The build variables that are known before rendering. The revision is not among them. */
export function buildVariables(
  { name = '', namespace = '', project = '' }: ApplicationIdentity,
  source: Message,
): Variables {
  return new Map([
    ['ARGOCD_APP_NAME', name],
    ['ARGOCD_APP_NAMESPACE', namespace],
    ['ARGOCD_APP_PROJECT_NAME', project],
    ['ARGOCD_APP_SOURCE_PATH', source.text(SOURCE.path)],
    ['ARGOCD_APP_SOURCE_TARGET_REVISION', source.text(SOURCE.targetRevision)],
  ]);
}

/** Leaves `$$` and all other variables to the repo-server. */
export function expandVariables(text: string, variables: Variables): string {
  return text.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (match, braced?: string, bare?: string) => {
    const value = variables.get(braced ?? bare ?? '');
    return value === undefined ? match : escapeDollars(value);
  });
}

export function escapeDollars(text: string): string {
  return text.split('$').join('$$');
}
