// A vitest worker runs many test files and loads each helper once. So a helper with state clears it after each file.
const cleanUps: (() => void)[] = [];

export function afterEachFile(cleanUp: () => void) {
  cleanUps.push(cleanUp);
}

export function finishFile() {
  for (const cleanUp of cleanUps) cleanUp();
}

/** Gives 1, 2, 3 and so on, from the start in each test file. */
export function counter() {
  let count = 0;
  afterEachFile(() => {
    count = 0;
  });
  return () => ++count;
}
