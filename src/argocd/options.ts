// An application's options. Flags, help, plugin parameters, `purser.NAME` parameters, the settings' defaults and their
// schema, doctor's checks and the manual's table all come from OPTIONS.

import * as z from 'zod/mini';
import type { Settings } from '../access/settings/schema.ts';
import { requiredText } from '../access/settings/schema.ts';
import { validate } from '../access/settings/validate.ts';
import { mapValues } from '../lib/yaml/value.ts';

export interface Option {
  /** A `flag` is true or false, and a `list` is of texts. Otherwise it is any `text`, or one of the given words. */
  form: 'flag' | 'text' | 'list' | readonly string[];
  /** One sentence of plain text, without a full stop. */
  meaning: string;
  /** For the manual and the help. The code that uses the option applies it. */
  default?: string;
  /** What `--help` calls the value of a `text` or a `list`. */
  placeholder?: string;
  /** Its flag may be repeated, and the texts are then joined with commas. */
  isCommaSeparated?: true;
  /** With another value than its default it also changes objects without references, which the gateway must then read. */
  concernsAllObjects?: true;
  /** Where the manual says more, from docs/. */
  page?: string;
}

export const OPTIONS = {
  stable: {
    form: 'flag',
    meaning: "Keep a chart's random values, and let lookup work. A native source is stable only where this is set",
    default: 'true',
    page: 'stable-charts.md',
  },
  onChange: {
    form: ['none', 'restart'],
    meaning: 'Whether pods restart when their Secrets or ConfigMaps change',
    default: 'none',
    concernsAllObjects: true,
    page: 'rotation.md#restarting-pods',
  },
  resolve: {
    form: ['before', 'after'],
    meaning: "Whether a chart gets the real values, or the references' text, which is then resolved in its output",
    default: 'before',
  },
  fresh: { form: 'list', placeholder: 'TEMPLATE', meaning: 'Templates whose random values follow the revision' },
  cluster: { form: 'text', placeholder: 'NAME', meaning: 'The destination cluster, where it cannot be worked out' },
  newInstall: {
    form: 'flag',
    meaning: 'Generate values although the destination cannot be checked for live ones',
    default: 'false',
  },
  refsPath: {
    form: 'text',
    placeholder: 'DIR',
    meaning: "The folder of Kapitan's ref files. A leading / is the root of the repository",
    default: '/refs',
    page: 'kapitan.md',
  },
  secretsAs: {
    form: ['plain', 'external-secret'],
    meaning: 'Whether a Secret with references is filled in, or becomes an ExternalSecret',
    default: 'plain',
    page: 'external-secrets.md',
  },
  secretStore: {
    form: 'text',
    placeholder: 'NAME',
    isCommaSeparated: true,
    meaning: 'The SecretStore of ExternalSecrets: NAME, ClusterSecretStore/NAME, or STORE=NAME,... for several',
  },
  allowUnused: {
    form: 'flag',
    meaning: 'With Jsonnet, ExternalSecrets or the source hydrator, a reference to a secret may stay out of the output',
    default: 'false',
  },
} as const satisfies Record<string, Option>;

export type OptionName = keyof typeof OPTIONS;
type Forms = { flag: boolean; text: string; list: string[] };
type ValueOf<Form> = Form extends keyof Forms ? Forms[Form] : Form extends readonly (infer Word)[] ? Word : never;
export type Options = { -readonly [Name in OptionName]?: ValueOf<(typeof OPTIONS)[Name]['form']> };

export const OPTION_ENTRIES = Object.entries(OPTIONS) as [OptionName, Option][];

const SCHEMAS = { flag: z.boolean(), text: requiredText, list: z.array(requiredText) };

export const optionsSchema = z.strictObject(
  mapValues<Option, z.ZodMiniType>(OPTIONS, ({ form }) =>
    z.optional(typeof form === 'string' ? SCHEMAS[form] : z.enum(form)),
  ),
) as z.ZodMiniType<Options>;

export function optionNamed(name: string): Option | undefined {
  return Object.hasOwn(OPTIONS, name) ? OPTIONS[name as OptionName] : undefined;
}

/** An application's own options, over the operator's defaults. */
export function withDefaults(own: Options, settings: Settings): Options {
  return { ...settings.options, ...Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined)) };
}

export function concernsAllObjects(options: Options): boolean {
  return OPTION_ENTRIES.some(
    ([name, option]) => option.concernsAllObjects && String(options[name] ?? option.default) !== String(option.default),
  );
}

/** A native source gives its options as parameters named `purser.NAME`. */
export const OPTION_PREFIX = 'purser.';

export function isOption(name: string): boolean {
  return name.toLowerCase().startsWith(OPTION_PREFIX);
}

/** The options among `parameters`. Of two with one name, the last holds. */
export function readOptions(parameters: readonly { name: string; value?: string }[]): Options {
  const given = parameters
    .filter(({ name }) => isOption(name))
    .map(({ name, value = '' }) => [name.slice(OPTION_PREFIX.length), value] as const);
  if (given.length === 0) return {};
  return validate(optionsSchema, Object.fromEntries(given.map(([name, value]) => [name, typed(name, value)])), {
    code: 'input',
    where: `the parameters that start with "${OPTION_PREFIX}"`,
    manual: 'docs/gateway.md',
  });
}

/** A Helm parameter is text. A list is written `a,b` or, as for Helm, `{a,b}`. */
function typed(name: string, value: string): string | boolean | string[] {
  const form = optionNamed(name)?.form;
  if (form === 'list')
    return value
      .replace(/^\{(.*)\}$/s, '$1')
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean);
  return form === 'flag' && /^(true|false)$/.test(value) ? value === 'true' : value;
}
