/** In the Fetch standard, and not yet in TypeScript's types of the DOM. */
interface RequestInit {
  duplex?: 'half';
}
