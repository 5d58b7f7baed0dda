// Tells an Application with a syntax error from a template that makes one, and from prose that quotes one.
import { extname } from 'node:path';
import { PurserError } from '../../lib/errors/error.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';

const EXTENSION = /^(\.ya?ml|\.json|)$/i;
const KIND = /^[^#\n]{0,200}\bkind"?: *["']?Application(Set)?\b/m;
const CHART_KEY = /^application(set)?s:/m;
/** A line of Go templates, Jinja, Terraform or ERB that stands for any number of lines. */
const DIRECTIVE = /^[ \t]*(\{[{%#]|[$%]\{|<%)|\.Values\b/m;
const INTERPOLATION = /\{\{[^{}]*\}\}|\{%[^{}]*%\}|[$%]\{[^{}]*\}|<%[^<>]*%>/g;

/** Whether `text` is an Application that would not parse even with whatever a template fills in. */
export function isBrokenApplication(file: string, text: string): boolean {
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
