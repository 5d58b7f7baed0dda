// Reads the files and folders that a person names. No file stops the run: what cannot be read is passed over.

import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { extname, join, resolve } from 'node:path';
import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../../lib/yaml/limits.ts';
import { parseYaml, YamlSyntaxError } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import type { Value } from '../../lib/yaml/value.ts';
import { type DeclarativeSetup, emptySetup, type PassedOver, recognize } from './setup.ts';
import { YamlText } from './yaml-node.ts';

const YAML_NAME = /\.(ya?ml|json)$/i;
const TEMPLATE_NAME = /\.(tpl|gotmpl)$|(^|\/)templates\/NOTES\.txt$/;
const HOLDS_APPLICATION = /\bkind"?: *["']?Application|^application(set)?s:/m;
const SURELY_HELM = /^\{\{|\.Values\b/m;
const NOT_ENTERED = new Set(['.git', 'node_modules']);

const EXTENSION = /^(\.ya?ml|\.json|)$/i;
const KIND = /^[^#\n]{0,200}\bkind"?: *["']?Application(Set)?\b/m;
const CHART_KEY = /^application(set)?s:/m;
/** A line of Go templates, Jinja, Terraform or ERB that stands for any number of lines. */
const DIRECTIVE = /^[ \t]*(\{[{%#]|[$%]\{|<%)|\.Values\b/m;
const INTERPOLATION = /\{\{[^{}]*\}\}|\{%[^{}]*%\}|[$%]\{[^{}]*\}|<%[^<>]*%>/g;

/** A file that is named is read whatever it is called; in a folder, only YAML and JSON are. */
export function findSetup(paths: readonly string[]): DeclarativeSetup {
  const setup = emptySetup();
  const seen = new Set<string>();

  const visit = (path: string): void => {
    const stats = statSync(path);
    // What is reached twice, as through a symbolic link, is read once.
    const real = stats.isFIFO() ? path : realpathSync(path);
    if (seen.has(real)) return;
    seen.add(real);
    if (!stats.isDirectory()) return void addFile(setup, path, readFileSync(path));
    for (const name of readdirSync(path).sort()) {
      if (NOT_ENTERED.has(name)) continue;
      const file = join(path, name);
      try {
        const target = statSync(file);
        if (target.isDirectory() || (target.isFile() && YAML_NAME.test(file))) visit(file);
        else setup.passedOver.push({ file, reason: TEMPLATE_NAME.test(file) ? 'helm-template' : 'not-yaml' });
      } catch (error) {
        if (!systemCode(error)) throw error;
        setup.passedOver.push({ file, reason: 'unreadable', detail: `it cannot be read (${systemCode(error)})` });
      }
    }
  };

  for (const path of paths) {
    if (!existsSync(path)) throw new PurserError('input', `${path} does not exist`, 'Name a file or a folder.');
    visit(path);
  }
  return setup;
}

/** Adds one file to `setup`, or notes why it is passed over. `file` need not exist. */
export function addFile(setup: DeclarativeSetup, file: string, content: Buffer | string): DeclarativeSetup {
  let text = '';
  try {
    if (content.length > MAX_INPUT_BYTES) throw tooLarge('the file');
    text = typeof content === 'string' ? content : decodeFile(content);
    const hasActions = text.includes('{{');
    const yaml = hasActions && isInChartTemplates(file) ? undefined : new YamlText(file, text);
    if (!yaml) setup.passedOver.push({ file, reason: 'helm-template' });
    else if (hasActions && yaml.documents.some(({ value }) => hasBareAction(value))) {
      setup.passedOver.push(strayTemplate(file, text, 'a {{...}} has no quotes'));
    } else if (yaml.documents.length > 0 && yaml.documents.every(({ value }) => typeof value !== 'object')) {
      setup.passedOver.push({ file, reason: 'not-yaml' });
    } else {
      setup.files.push(yaml);
      for (const document of yaml.documents) recognize(document, setup);
    }
  } catch (error) {
    if (!(error instanceof PurserError)) throw error;
    if (isBrokenApplication(file, text)) {
      const line = error instanceof YamlSyntaxError ? error.line : undefined;
      setup.passedOver.push({ file, reason: 'not-yaml', detail: error.message, line, isBrokenApplication: true });
      return setup;
    }
    const isTemplate = /(?<![^\n])[^'"#\n]*\{\{/.test(text);
    setup.passedOver.push(
      isTemplate ? strayTemplate(file, text, error.message) : { file, reason: 'not-yaml', detail: error.message },
    );
  }
  return setup;
}

/** Outside a chart, what looks like a template may be an Application with a mistake, which is then worth a word. */
function strayTemplate(file: string, text: string, mistake: string): PassedOver {
  const isMistake = HOLDS_APPLICATION.test(text) && !SURELY_HELM.test(text);
  const detail = isMistake ? `its Applications are not checked: ${mistake}` : undefined;
  return { file, reason: 'helm-template', detail };
}

function isInChartTemplates(file: string): boolean {
  const path = resolve(file);
  return [...path.matchAll(/\/templates(?=\/)/g)].some(({ index }) => existsSync(`${path.slice(0, index)}/Chart.yaml`));
}

/** An unquoted `{{ x }}` is YAML too: a map whose key is a map. */
function hasBareAction(value: Value | undefined): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return Object.hasOwn(value, '[object Object]') || Object.values(value).some(hasBareAction);
}

/**
 * Whether `text` is an Application with a syntax error, and not a template that makes one or prose that quotes one. It
 * is if it would not parse even with whatever a template fills in.
 */
function isBrokenApplication(file: string, text: string): boolean {
  const isApplication = KIND.test(text)
    ? text.includes('argoproj.io/')
    : CHART_KEY.test(text) && text.includes('repoURL');
  if (!isApplication || !EXTENSION.test(extname(file)) || DIRECTIVE.test(text)) return false;
  try {
    parseYaml(text.replace(INTERPOLATION, 'x'));
    return false;
  } catch (error) {
    if (error instanceof PurserError) return true;
    throw error;
  }
}
