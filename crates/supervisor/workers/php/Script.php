<?php

declare(strict_types=1);

namespace FissionConsole;

/** Tells a script from a file of declarations, which would answer every call with an empty success. */
final class Script
{
    private const DECLARATIONS = [
        T_FUNCTION, T_CLASS, T_ABSTRACT, T_FINAL, T_READONLY, T_INTERFACE, T_TRAIT, T_ENUM, T_ATTRIBUTE,
        T_CONST, T_USE, T_NAMESPACE, T_DECLARE, T_CLOSE_TAG,
    ];
    private const INCLUDES = [T_REQUIRE, T_REQUIRE_ONCE, T_INCLUDE, T_INCLUDE_ONCE];

    /** Whether any statement at the top level does more than declare, or load Composer's autoloader. */
    public static function hasStatements(string $source): bool
    {
        // Without the tokenizer extension, any file counts as a script.
        if (!class_exists(\PhpToken::class)) {
            return true;
        }
        foreach (self::statements($source) as $tokens) {
            $isAutoload = $tokens[0]->is(self::INCLUDES) && str_contains(implode($tokens), 'autoload.php');
            // A namespace in braces holds statements of its own.
            $isBlock = $tokens[0]->is([T_NAMESPACE, T_DECLARE]) && end($tokens)->is('}');
            if ($isBlock || !($isAutoload || $tokens[0]->is([...self::DECLARATIONS, ';']))) {
                return true;
            }
        }
        return false;
    }

    /** Says why a file that has been included cannot be called, and what it offers. */
    public static function lacksHandler(string $root, string $file, string $symbol): string
    {
        $names = [];
        foreach (get_defined_functions()['user'] as $name) {
            $function = new \ReflectionFunction($name);
            if (str_ends_with($function->getFileName(), "$root/$file")) {
                $names[] = $function->getName();
            }
        }
        $fault = $symbol === ''
            ? 'has no statement to run as a script, so the entrypoint must name a function'
            : "does not define a function named $symbol";
        return "$file $fault; it defines " . (implode(', ', $names) ?: 'none');
    }

    /** @return \Generator<list<\PhpToken>> */
    private static function statements(string $source): \Generator
    {
        [$tokens, $depth] = [[], 0];
        foreach (\PhpToken::tokenize($source) as $token) {
            if ($token->isIgnorable() || ($token->is(T_INLINE_HTML) && trim($token->text) === '')) {
                continue;
            }
            $tokens[] = $token;
            // By number, since a piece of a string can have the same text.
            $depth += (int) $token->is([ord('{'), T_CURLY_OPEN, T_DOLLAR_OPEN_CURLY_BRACES]);
            $depth -= (int) $token->is(ord('}'));
            if ($depth === 0 && $token->is([ord(';'), ord('}'), T_CLOSE_TAG, T_INLINE_HTML])) {
                yield $tokens;
                $tokens = [];
            }
        }
    }
}
