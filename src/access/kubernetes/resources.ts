// The kinds of object that Purser knows without asking, and the paths of objects in the API.
import { PurserError } from '../../lib/errors/error.ts';

export interface Resource {
  apiVersion: string;
  plural: string;
  namespaced: boolean;
}

const inNamespace = (apiVersion: string, plural: string): Resource => ({ apiVersion, plural, namespaced: true });

export const SECRETS = inNamespace('v1', 'secrets');
export const CONFIG_MAPS = inNamespace('v1', 'configmaps');
export const SERVICE_ACCOUNTS = inNamespace('v1', 'serviceaccounts');
export const PODS = inNamespace('v1', 'pods');
export const EVENTS = inNamespace('v1', 'events');
export const LEASES = inNamespace('coordination.k8s.io/v1', 'leases');
export const APPLICATIONS = inNamespace('argoproj.io/v1alpha1', 'applications');
export const APP_PROJECTS = inNamespace('argoproj.io/v1alpha1', 'appprojects');
export const NAMESPACES: Resource = { apiVersion: 'v1', plural: 'namespaces', namespaced: false };

/** The path of an object; of a list, without `name`; across namespaces, without `namespace`. */
export function pathOf(resource: Resource, namespace?: string, name?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${apiPrefix(resource.apiVersion)}${scope}/${resource.plural}${name ? `/${segment(name)}` : ''}`;
}

export function apiPrefix(apiVersion: string): string {
  const [group = '', version, ...more] = apiVersion.split('/');
  if (version === undefined) return `/api/${segment(group)}`;
  return `/apis/${segment(group)}/${segment([version, ...more].join('/'))}`;
}

function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name) || !name.isWellFormed()) {
    throw new PurserError('input', 'a Kubernetes name is empty, "." or "..", or holds "/" or "%"', 'Correct the name.');
  }
  return encodeURIComponent(name);
}
