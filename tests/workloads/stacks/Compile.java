import javax.tools.ToolProvider;

/** Runs javac with these arguments over and over, once a line comes in, so that a profiler can see it start cold. */
public class Compile {
    public static void main(String[] arguments) throws Exception {
        System.out.println("running");
        System.in.read();
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) {
            System.out.println("compiled");
        }
    }
}
