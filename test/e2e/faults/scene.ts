// One application under a fault, and what must hold afterwards whatever the fault was.

import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { effort } from '../../support/effort.js';
import { argoCdEnv, GENERATE, secretOf, settingsIn } from '../../support/projects.js';
import { eventually } from '../../support/servers.js';
import { secret } from '../../support/stable.js';
import { base64, PURSER, parseObjects, secretValues, Workspace } from '../../support/workspace.js';

export const WAYS = ['render', 'plugin generate'] as const;

let turn = 0;
/** For a fault that both ways meet in the same code: in a quick run they take turns. */
export function nextWays(): (typeof WAYS)[number][] {
  return effort({ quick: [WAYS[turn++ % WAYS.length]], thorough: [...WAYS] });
}

interface Outcome {
  status: number | null;
  stdout: string;
  stderr: string;
}

export interface SceneOptions {
  /** A chart that draws its values, in place of a plain Secret with `ref+generated://`. */
  isChart?: boolean;
  /** A further value of the application. */
  reference?: string;
  settings?: object;
  env?: object;
  /** Credentials, which no log may show either. */
  credentials?: string[];
}

let scenes = 0;

export class Scene extends Workspace {
  readonly name = `app-${scenes++}`;
  readonly state = join(this.base, 'state');
  /** Every value that a render has printed. */
  readonly printed: Record<string, string> = {};
  /** What every command is run through, and where its files are then seen from here. */
  view = { through: [] as string[], root: '/' };
  readonly #logs: string[] = [];
  #generated = 0;

  constructor(
    readonly way: (typeof WAYS)[number],
    private readonly options: SceneOptions = {},
  ) {
    super({ env: options.env });
    this.grow();
  }

  /** Gives the application one more generated value, so that the next render must write its ledger. */
  grow(): void {
    const { isChart, reference = 'a-supplied-password' } = this.options;
    const keys = Array.from({ length: ++this.#generated }, (_, index) => `key${index}`);
    const values = (make) => Object.fromEntries(keys.map((key) => [key, make(key)]));
    if (isChart) {
      const template = secret('out', { ...values(() => 'randAlphaNum 24'), given: '.Values.given' });
      this.chart('app', { 'secret.yaml': template, 'values.yaml': { given: reference } });
    } else this.write({ 'app/out.json': secretOf({ ...values((key) => `ref+generated://${key}`), given: reference }) });
  }

  /** Runs the command. `settings` and `through`, a command that wraps it, hold for this run alone. */
  async attempt({ settings = {}, env = {}, through = [], args = this.#args(), ...rest } = {}): Promise<Outcome> {
    const defaults = { tenancy: { mode: 'single' }, state: { directory: this.state }, options: { newInstall: true } };
    const config = settingsIn(this, { ...defaults, ...this.options.settings, ...settings });
    const argoCd = this.way === 'render' ? {} : { ...argoCdEnv('red', this.name), ARGOCD_APP_SOURCE_PATH: 'app' };
    const [program, ...all] = [...this.view.through, ...through, process.execPath, PURSER, ...args];
    const outcome = await this.run(program, all, { ...rest, cwd: 'app', env: { ...config, ...argoCd, ...env } });
    this.#logs.push(outcome.stderr);
    return outcome;
  }

  /** Output is whole, and changes no value that was printed before. */
  expectWhole({ stdout, stderr }: Outcome): void {
    const values = secretValues(parseObjects(stdout)[0] ?? {});
    expect(Object.keys(values), stderr).toHaveLength(this.#generated + 1);
    expect(values).toMatchObject(this.printed);
    Object.assign(this.printed, values);
  }

  async expectSuccess(options = {}): Promise<void> {
    const outcome = await this.attempt(options);
    expect(outcome.status, outcome.stderr).toBe(0);
    this.expectWhole(outcome);
  }

  expectFailure({ status, stdout, stderr }: Outcome, message: RegExp, expected: number | null = 1): void {
    expect({ status, stdout }, stderr).toEqual({ status: expected, stdout: '' });
    expectClearError(stderr, message);
    expect(this.leftovers()).toEqual([]);
  }

  /** For when the fault is over: nothing still runs, the next render keeps every value and sweeps, and no log has leaked. */
  async expectRecovery(): Promise<void> {
    await eventually(async () => (await this.#processes()).length === 0, 'every program to end', 20_000);
    for (const folder of [join(this.base, 'tmp'), this.state]) {
      const modes = this.#list(folder, false).map((path) => lstatSync(path).mode & 0o777);
      expect(modes.filter((mode) => mode !== 0o700)).toEqual([]);
    }
    await this.expectSuccess();
    expect(this.leftovers()).toEqual([]);
    expectNoSecret(this.#logs.join('\n'), [...Object.values(this.printed), ...(this.options.credentials ?? [])]);
  }

  /** Every file but the caches and the records. */
  leftovers(): string[] {
    const isKept =
      /\/tmp\/purser-\w+(\/scratch|\/(tokens|capabilities)(\/[\da-f]{64})?)?$|\/state\/[\w-]+(\/\d+\.json)?$/;
    const folders = ['tmp', 'home', 'state'].map((name) => join(this.base, name));
    return folders.flatMap((folder) => this.#list(folder, true)).filter((path) => !isKept.test(path));
  }

  #args(): string[] {
    return this.way === 'render' ? ['render', '.', '--app', this.name, '--project', 'red', '-n', 'red'] : GENERATE;
  }

  #list(folder: string, recursive: boolean): string[] {
    const seen = join(this.view.root, folder);
    if (!lstatSync(seen, { throwIfNoEntry: false })) return [];
    return readdirSync(seen, { recursive, encoding: 'utf8' }).map((name) => join(seen, name));
  }

  /** Helm and its stand-ins name this workspace in their arguments. */
  async #processes(): Promise<string[]> {
    const { stdout } = await this.run('ps', ['-wwe', '-o', 'args=']);
    return stdout.split('\n').filter((line: string) => line.includes(this.base));
  }
}

/** Makes scenes that are removed by `after`, such as `afterAll`. */
export function scenesUntil(after: (cleanUp: () => void) => void) {
  const made: Scene[] = [];
  after(() => {
    for (const scene of made) scene.remove();
  });
  return (...args: ConstructorParameters<typeof Scene>): Scene => made[made.push(new Scene(...args)) - 1];
}

export function expectClearError(text: string, message: RegExp): void {
  expect(text).toMatch(/error\[[a-z-]+\]: .+\n( {2}at: .+\n)* {2}next: \S/);
  expect(text).not.toContain('error[internal]');
  expect(text).toMatch(message);
}

export function expectNoSecret(log: string, secrets: string[]): void {
  for (const value of secrets) {
    // Inside longer base64, a value has one of three forms, without the characters that it shares with its neighbours.
    const encoded = ['', 'x', 'xx'].map((lead) => base64(lead + value).slice(4, -4));
    const forms = [value, encodeURIComponent(value), Buffer.from(value).toString('hex'), ...encoded];
    expect(forms.filter((form) => log.includes(form))).toEqual([]);
  }
}
