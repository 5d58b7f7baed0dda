// The settings file. docs/settings.md describes every key.
import * as z from 'zod/mini';

const text = z.string().check(z.minLength(1));
const optionalText = z.optional(text);
const optionalFlag = z.optional(z.boolean());
const optionalTexts = z.optional(z.array(text));
const namespacedName = z
  .string()
  .check(z.regex(/^([a-z0-9-]|\{project\})+\/([a-z0-9.-]|\{project\})+$/, 'expected NAMESPACE/NAME'));
const namespace = z.optional(z.string().check(z.regex(/^[a-z0-9-]+$/, 'expected the name of a namespace')));
const storeName = z.string().check(
  z.regex(/^[a-z][a-z0-9-]*$/),
  z.refine((name) => name !== 'generated'),
);

const mount = { mount: optionalText };

const vaultAuth = z.discriminatedUnion('method', [
  z.strictObject({ method: z.literal('token'), token: optionalText, tokenFile: optionalText }),
  z.strictObject({ method: z.literal('tokenFile'), tokenFile: text }),
  z.strictObject({
    method: z.literal('approle'),
    ...mount,
    roleId: text,
    secretId: optionalText,
    secretIdFile: optionalText,
  }),
  z.strictObject({
    method: z.enum(['kubernetes', 'jwt']),
    ...mount,
    role: text,
    audience: optionalText,
    tokenFile: optionalText,
  }),
  z.strictObject({
    method: z.literal('userpass'),
    ...mount,
    username: text,
    password: optionalText,
    passwordFile: optionalText,
  }),
  z.strictObject({ method: z.literal('github'), ...mount, token: optionalText, tokenFile: optionalText }),
]);

const vaultStore = z.strictObject({
  type: z.enum(['vault', 'openbao']),
  address: text,
  namespace: optionalText,
  auth: z.optional(vaultAuth),
  caFile: optionalText,
  caDirectory: optionalText,
  ca: optionalText,
  clientCertFile: optionalText,
  clientKeyFile: optionalText,
  serverName: optionalText,
  insecureSkipVerify: optionalFlag,
  proxy: optionalText,
  tokenCache: optionalFlag,
  secretStore: optionalText,
});
const sopsStore = z.strictObject({ type: z.literal('sops'), ageKeyFile: optionalText, ageKey: optionalText });
const kubernetesStore = z.strictObject({ type: z.literal('kubernetes') });
const awsStore = z.strictObject({
  type: z.enum(['awssecrets', 'awsssm']),
  region: optionalText,
  roleArn: optionalText,
  audience: optionalText,
  profile: optionalText,
  accessKeyId: optionalText,
  secretAccessKey: optionalText,
  sessionToken: optionalText,
  endpoint: optionalText,
  stsEndpoint: optionalText,
  secretStore: optionalText,
  caFile: optionalText,
  proxy: optionalText,
});
export const storeSchema = z.discriminatedUnion('type', [vaultStore, sopsStore, kubernetesStore, awsStore]);

/** An application's options, which its source sets and the operator can give defaults for. */
export const optionsSchema = z.strictObject({
  stable: optionalFlag,
  onChange: z.optional(z.enum(['none', 'restart'])),
  resolve: z.optional(z.enum(['before', 'after'])),
  fresh: optionalTexts,
  cluster: optionalText,
  newInstall: optionalFlag,
  refsPath: optionalText,
  secretsAs: z.optional(z.enum(['plain', 'external-secret'])),
  secretStore: optionalText,
  allowUnused: optionalFlag,
});

const chartRepository = z.strictObject({
  url: text,
  name: optionalText,
  username: optionalText,
  password: optionalText,
  passwordFile: optionalText,
  caFile: optionalText,
  plainHttp: optionalFlag,
});

export const settingsSchema = z.strictObject({
  tenancy: z.optional(
    z.strictObject({
      mode: z.optional(z.enum(['single', 'projects'])),
      serviceAccount: z.optional(namespacedName),
      secretsIn: z.optional(z.enum(['secrets', 'warn', 'anywhere'])),
      allowSecrets: z.optional(z.array(namespacedName)),
      allowPublic: z.optional(z.union([z.boolean(), z.array(text)])),
    }),
  ),
  stores: z.optional(z.record(storeName, storeSchema)),
  state: z.optional(z.strictObject({ namespace, directory: optionalText })),
  argocd: z.optional(z.strictObject({ namespace, useClusterSecrets: optionalFlag })),
  clusters: z.optional(
    z.array(z.strictObject({ name: optionalText, server: optionalText, kubeconfig: text, context: optionalText })),
  ),
  helm: z.optional(z.strictObject({ program: optionalText, repositories: z.optional(z.array(chartRepository)) })),
  kustomize: z.optional(z.strictObject({ program: optionalText })),
  allowRemote: z.optional(z.union([z.boolean(), z.array(text)])),
  avp: z.optional(z.strictObject({ store: optionalText, allowEnv: optionalTexts })),
  gateway: z.optional(
    z.strictObject({
      cacheSeconds: z.optional(z.number().check(z.gte(0), z.lte(3600))),
      plugin: optionalText,
      seal: optionalFlag,
    }),
  ),
  options: z.optional(optionsSchema),
  timeoutSeconds: z.optional(z.number().check(z.positive(), z.lte(86_400))),
  projects: z.optional(z.record(z.string(), z.record(z.string(), z.unknown()))),
});

export type Settings = z.infer<typeof settingsSchema>;
export type Options = z.infer<typeof optionsSchema>;
export type StoreSettings = z.infer<typeof storeSchema>;
export type VaultSettings = z.infer<typeof vaultStore>;
export type VaultAuth = z.infer<typeof vaultAuth>;
export type AwsSettings = z.infer<typeof awsStore>;
export type SopsSettings = z.infer<typeof sopsStore>;
export type ChartRepository = z.infer<typeof chartRepository>;
