-- Exercises each language server feature in Neovim, and prints the results as JSON for test_neovim.py.
local TIMEOUT_MS = 60000
local POLL_INTERVAL_MS = 10
local results = {}

local function wait_until(description, condition)
  assert(vim.wait(TIMEOUT_MS, condition, POLL_INTERVAL_MS), "timed out waiting for: " .. description)
end

-- Returns the rule and the marked text of each diagnostic in the current buffer.
local function get_diagnostics()
  return vim.tbl_map(function(diagnostic)
    local lines = vim.api.nvim_buf_get_text(0, diagnostic.lnum, diagnostic.col, diagnostic.end_lnum, diagnostic.end_col, {})
    return diagnostic.code .. " " .. lines[1]
  end, vim.diagnostic.get(0))
end

local function move_cursor_to(pattern)
  assert(vim.fn.search(pattern, "w") > 0, pattern)
end

local function apply_code_action(title)
  local previous_tick = vim.b.changedtick
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return vim.startswith(action.title, title) end })
  wait_until(title, function() return vim.b.changedtick ~= previous_tick end)
end

vim.cmd("filetype on | edit a.md")
wait_until("diagnostics", function() return #get_diagnostics() == 2 end)
results.diagnostics = get_diagnostics()

move_cursor_to("90 days")
apply_code_action("Fix duration-invalid")
wait_until("one diagnostic", function() return #get_diagnostics() == 1 end)
move_cursor_to("gone.md")
apply_code_action("Suppress link-broken here")
wait_until("no diagnostics", function() return #get_diagnostics() == 0 end)

wait_until("a hint", function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end)
results.hint = vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label

move_cursor_to("b.md#steps")
vim.lsp.buf.hover()
wait_until("a hover", function() return vim.b.lsp_floating_preview end)
results.hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, 1, false)[1]

-- The completion menu opens only in insert mode, so the key sequence calls this function to wait for it.
function _G.wait_for_menu()
  wait_until("a menu", function() return vim.fn.pumvisible() == 1 end)
  return ""
end
vim.o.completeopt = "menuone"
move_cursor_to("^created")
vim.api.nvim_feedkeys(vim.keycode("otags: [op<C-x><C-o><C-r>=v:lua.wait_for_menu()<CR><C-y>]<Esc>"), "tx", false)

move_cursor_to("b.md#steps")
vim.lsp.buf.definition()
wait_until("the definition", function() return vim.fn.expand("%:t") == "b.md" end)
results.definition = vim.api.nvim_get_current_line()

wait_until("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
vim.cmd("MifMove ops/c.md")
vim.cmd("silent wall")
io.stdout:write(vim.json.encode(results))
