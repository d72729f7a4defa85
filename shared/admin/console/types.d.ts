// The API's types, by the names that the scripts use. `npm run check` makes openapi.d.ts.
type Schemas = import("./openapi.js").components["schemas"];

type Attempt = Schemas["Attempt"];
type Delivery = Schemas["Delivery"];
type Failure = Schemas["Failure"];
type Filter = Schemas["Filter"];
type Overview = Schemas["Overview"];
type Parked = Schemas["Parked"];
type ParkedEvent = Schemas["ParkedEvent"];
type ParkedPage = Schemas["ParkedPage"];
type ParkedSelection = Schemas["Selection"];
type Ref = Schemas["Ref"];
type ReplayWindow = Schemas["Window"];
type Step = Schemas["Step"];
type Subscription = Schemas["Subscription"];
type Summary = Schemas["Summary"];
type Topic = Schemas["Topic"];

/** What an element may be given as content. */
type Content = Node | string | false | undefined;
