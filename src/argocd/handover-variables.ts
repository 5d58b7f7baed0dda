// What the gateway adds to a plugin source. Argo CD shows the plugin each variable with the prefix `ARGOCD_ENV_`.

/** Its value is the parcel's format. A plugin that predates it refuses it, and so never renders without the values. */
export const HANDOVER_PARAMETER = 'handover';
/** Followed by a number from 0. */
export const PARCEL_VARIABLE = 'PURSER_PARCEL_';
/** Puts the project into the key of Argo CD's cache. It never chooses an identity. */
export const PROJECT_VARIABLE = 'PURSER_PROJECT';
