import { expect, it } from 'vitest';
import { createProgram } from '../../src/apps/ingot/program.ts';
import { blocksIn, pages, read } from './pages.ts';

const WORD = /(?:'[^']*'|"[^"]*"|\$\([^)]*\)|[^\s'"])+/g;

/** The arguments of each `ingot` in a line of shell. */
function callsIn(line) {
  const calls = [];
  let call: string[] | undefined;
  let atCommand = true;
  for (const word of line.match(WORD) ?? []) {
    if (word.startsWith('#')) break;
    if (/^([|;&<>]+|do|then)$/.test(word)) [call, atCommand] = [undefined, true];
    else if (call) call.push(word.replace(/['"]/g, ''));
    else if (atCommand && /(^|[$<]\()ingot$/.test(word)) {
      call = [];
      calls.push(call);
    } else if (!/^(\$|sudo|-u|\w+=.*)$/.test(word)) atCommand = false;
  }
  return calls.map((words) => (words[0] === 'ingot' ? words.slice(1) : words));
}

/** The real parser's complaint, if it has one. No command is run. */
function complaintAbout(words) {
  const disarm = (command) => {
    command.exitOverride().configureOutput({ writeOut() {}, writeErr() {} });
    if (command.commands.length === 0) command.action(() => undefined);
    command.commands.forEach(disarm);
    return command;
  };
  try {
    disarm(createProgram()).parse(words, { from: 'user' });
  } catch (error) {
    if (error.exitCode !== 0) return error;
  }
}

const linesOf = (text) => text.replaceAll('\\\n', ' ').split('\n');
const listed = (calls, matters = (_) => true) =>
  calls.flatMap((words) => {
    const complaint = complaintAbout(words);
    return complaint && matters(complaint) ? `ingot ${words.join(' ')}: ${complaint.message}` : [];
  });

it('finds a wrong command', () => {
  const calls = callsIn('sudo ingot hardware lisp | ingot apply --flie x # ingot nonsense');
  expect(listed(calls)).toEqual([expect.stringContaining("'lisp'"), expect.stringContaining('apply')]);
});

it('parses each command that the manual shows', () => {
  const scripts = pages.flatMap((page) => blocksIn(page, 'sh')).flatMap(linesOf);
  const typed = pages.flatMap((page) => blocksIn(page, 'console')).flatMap(linesOf);
  const calls = [...scripts, ...typed.filter((line) => line.startsWith('$ '))].flatMap(callsIn);
  expect(calls.length).toBeGreaterThan(50);
  expect(listed(calls)).toEqual([]);
});

it('parses each example of --help', () => {
  const examples = [...read('docs/reference/cli.md').matchAll(/^Examples?:\n((?: .*\n)+)/gm)];
  const calls = examples.flatMap(([, text]) => linesOf(text)).flatMap(callsIn);
  expect(calls.length).toBeGreaterThan(30);
  expect(listed(calls)).toEqual([]);
});

it('knows each command and flag that a sentence names', () => {
  const calls = pages.flatMap((page) => read(page).match(/(?<=`)ingot [^`\n]+(?=`)/g) ?? []).flatMap(callsIn);
  expect(calls.length).toBeGreaterThan(50);
  // A sentence may leave arguments out, or put a placeholder for one.
  expect(listed(calls, ({ code }) => /unknown/.test(code))).toEqual([]);
});

it('has each npm script that it names', () => {
  const named = pages.flatMap((page) => read(page).match(/(?<=npm run )[a-z:]+/g) ?? []);
  expect(Object.keys(JSON.parse(read('package.json')).scripts)).toEqual(expect.arrayContaining(named));
});
