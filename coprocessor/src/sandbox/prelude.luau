-- Sets a new machine up: leaves only the globals that users' code may have, makes all of them read-only, and returns
-- the ways into that code. Each call gets an empty table of globals of its own, and runs the code from its first line.

local native = ...
local globals, setfenv, real_pcall, real_tonumber, real_sort = _G, setfenv, pcall, tonumber, table.sort
local select, type = select, type

-- One step of a search may compare every byte of the pattern with every byte of the string.
local LARGE_SEARCH = 2 ^ 20
for _, name in { "find", "gmatch", "gsub", "match", "split" } do
	local search = string[name]
	string[name] = function(text, pattern, ...)
		if type(text) == "string" and type(pattern) == "string" and #text * #pattern > LARGE_SEARCH then
			native.large_search(#text * #pattern)
		end
		return search(text, pattern, ...)
	end
end

-- Comparisons are made in Lua, so that they count as steps.
function table.sort(list, before)
	real_sort(list, function(a, b)
		if before then
			return before(a, b)
		end
		return a < b
	end)
end

local function settle(handler, ok, ...)
	if ok then
		return true, ...
	end
	local cause = native.caught((...))
	return false, if handler then handler(cause) else cause
end

function pcall(...)
	return settle(nil, real_pcall(...))
end

function xpcall(body, handler, ...)
	return settle(handler, real_pcall(body, ...))
end

function tonumber(value, ...)
	return real_tonumber(if type(value) == "userdata" then tostring(value) else value, ...)
end

local log = {}
for level, name in { "debug", "info", "warn", "error" } do
	log[name] = function(first, ...)
		local line = if type(first) == "string" then first else tostring(first)
		for at = 1, select("#", ...) do
			line ..= " " .. tostring((select(at, ...)))
		end
		native.log(level, line)
	end
end
globals.log, globals.print, globals.exact = log, log.info, native.exact

-- The first two would carry state from call to call, and the others loop without taking steps.
math.random, math.randomseed, table.foreach, table.foreachi = nil, nil, nil, nil

local KEPT = " assert bit32 error exact getmetatable ipairs log math next pairs pcall print rawequal rawget rawlen "
	.. "rawset select setmetatable string table tonumber tostring type typeof unpack utf8 xpcall "
for name, value in table.clone(globals) do
	if not KEPT:find(" " .. name .. " ", 1, true) then
		globals[name] = nil
	elseif type(value) == "table" then
		table.freeze(value)
	end
end
table.freeze(getmetatable(""))

local inherit = table.freeze({ __index = table.freeze(globals) })
local db = table.freeze({ query = native.query, execute = native.execute })
local setmetatable = setmetatable

local function call_function(chunk, ...)
	setfenv(chunk, setmetatable({}, inherit))
	return (chunk(...))
end

local function load_globals(chunk)
	local own = setmetatable({}, inherit)
	setfenv(chunk, own)
	chunk()
	return own
end

-- A hook that returns nothing agrees. One that returns nil does not, so that `return row.public` hides what it should.
local function verdict(may_change, row, ...)
	local result = ...
	if not result and select("#", ...) > 0 then
		return false
	elseif may_change then
		return if type(result) == "table" then result else row
	end
	return nil
end

local function call_hook(chunk, hook, may_change, role, sender, now, row, detail)
	local own = load_globals(chunk)
	own.db, own.request = db, { role = role, observer = sender, now = now }
	return verdict(may_change, row, own[hook](row, detail))
end

local function list_globals(chunk)
	local names = {}
	for name, value in next, load_globals(chunk) do
		names[name] = type(value) == "function" or nil
	end
	return names
end

return call_function, call_hook, list_globals
