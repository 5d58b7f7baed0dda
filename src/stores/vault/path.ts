import { invalidReference } from '../../syntax/references/reference.ts';

/** Refuses `..` rather than resolving it: a check on the path must see what Vault will see. */
export function normalizePath(path: string): string {
  const segments = path.split('/').filter((segment) => segment !== '' && segment !== '.');
  if (segments.length === 0 || segments.includes('..') || !path.isWellFormed()) {
    throw invalidReference('the Vault path is empty or holds ".."', 'Write the full path, from the mount on.');
  }
  return segments.join('/');
}

/** The API path of a login method, such as `auth/kubernetes`. */
export function authMountOf({ mount, method }: { mount?: string; method: string }): string {
  return `auth/${normalizePath(mount ?? method).replace(/^auth\//, '')}`;
}
