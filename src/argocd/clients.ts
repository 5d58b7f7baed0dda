// Which of Argo CD's pods call the repo-server.

import type { ObjectMeta } from '../access/kubernetes/objects.ts';

export const NAME_LABEL = 'app.kubernetes.io/name';

/** The others, such as a second repo-server, run what repositories give them. */
const CLIENT =
  /(^|-)(application-controller|applicationset-controller|notifications-controller|(?<!(repo|dex|commit)-)server)$/;

export function isLabelledAsClient(pod: ObjectMeta | undefined): boolean {
  return CLIENT.test(pod?.labels?.[NAME_LABEL] ?? '');
}
