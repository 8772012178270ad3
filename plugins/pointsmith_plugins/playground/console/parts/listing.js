// A row is [key, cells], and a cell is [text, kinds, title]. Vue puts each text in as text.
export default {
  props: { label: String, columns: Array, rows: Array, actions: Array, pickable: Boolean, active: null, subject: String },
  emits: ["pick", "act"],
  template: `
    <div class="listing" :class="{ pickable }">
      <table v-if="rows.length" :aria-label="label">
        <thead v-if="columns.length"><tr>
          <th v-for="name, index in columns" :class="{ 'is-right': rows[0][1][index][1].includes('right') }">{{ name }}</th>
          <th v-if="actions.length"></th>
        </tr></thead>
        <tbody>
          <tr v-for="[key, cells] in rows" :key="key" :class="{ active: key === active }" :tabindex="pickable ? 0 : null"
              @click="pick(key)" @keydown.enter.self="pick(key)">
            <td v-for="[text, kinds, title] in cells" :class="classes(kinds)" :title="title || null"><span>{{ text }}</span></td>
            <td v-if="actions.length" class="row-actions">
              <button v-for="[name, symbol] in actions" class="once" :aria-label="name" :title="name"
                      @click.stop="$emit('act', name, key)"><q-icon :name="'sym_r_' + symbol" /></button>
            </td>
          </tr>
        </tbody>
      </table>
    </div>`,
  watch: {
    subject() {
      this.$el.scrollTo(0, 0);
    },
    // What a click opens may take the room that its row was in.
    active() {
      this.$nextTick(() => this.$el.querySelector(".active:focus")?.scrollIntoView({ block: "nearest" }));
    },
  },
  methods: {
    classes: (kinds) => kinds.split(" ").filter(Boolean).map((kind) => `is-${kind}`),
    pick(key) {
      if (this.pickable && getSelection().isCollapsed) this.$emit("pick", key);
    },
  },
};
